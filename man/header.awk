# Makes section 3 of the manual from gputopo.h, so that each contract is written once.
#
#   awk -v folder=DIR -f header.awk gputopo.h   writes a page for each section of the header, and a
#                                               link to it for each function
#   awk -f header.awk gputopo.h                 prints the names of those files
#
# A section starts with a comment whose first line is "gputopo-NAME(3): summary". Any other comment
# is about the declarations between it and the next empty line, and a function must have one. In a
# comment, indented lines are a list if they start with a dash or a constant, and else a table.

BEGIN {
	WIDTH = 72
}

function die(message) {
	print FILENAME ":" FNR ": " message >"/dev/stderr"
	failed = 1
	exit 1
}

function emit(line) {
	body = body line "\n"
}

function escaped(text) {
	gsub(/\\/, "\\\\e", text)
	gsub(/-/, "\\\\-", text)
	return text ~ /^[.']/ ? "\\&" text : text
}

function prose(text) {
	text = escaped(text)
	gsub(/gputopo_[a-z0-9_]+|GPUTOPO_[A-Z0-9_]+|gpu\\?-?topo(\\-[a-z]+)?\([0-9]\)/, "\\\\fB&\\\\fR", text)
	return text
}

# opening is the macro that starts a paragraph.
function emit_comment(opening,    i, line, state, parts) {
	for (i = 1; i <= comment_lines; i++) {
		line = comment[i]
		if (state == "table" && line !~ /^  /)
			emit(".fi")
		if (line == "") {
			state = ""
		} else if (line ~ /^  - /) {
			emit(".IP \\(bu 2\n" prose(substr(line, 5)))
			state = "list"
		} else if (line ~ /^  (-E|GPUTOPO_)/) {
			split(substr(line, 3), parts, /  +/)
			emit(".TP " (line ~ /^  -/ ? 10 : 23) "\n.B " escaped(parts[1]) "\n" prose(parts[2]))
			state = "list"
		} else if (line ~ /^  / && state != "list") {
			emit((state == "" ? ".PP\n.nf\n" : "") escaped(substr(line, 3)))
			state = "table"
		} else {
			if (state == "" && opening == ".PP" && match(line, /^[A-Z][a-z]+\. /)) {
				emit(".SS " substr(line, 1, RLENGTH - 2))
				line = substr(line, RLENGTH + 1)
			} else if (state == "" && (i > 1 || opening == ".PP")) {
				emit(".PP")
			}
			sub(/^ +/, "", line)
			emit(prose(line))
			state = state == "" ? "text" : state
		}
	}
	if (state == "table")
		emit(".fi")
	comment_lines = 0
}

# One declaration, member or constant, broken to fit: at a comma, or if it is a comment at a space.
function emit_code(text, indent,    remark, count, words, line, i) {
	if (length(indent text) > WIDTH && match(text, / \/\*.*/)) {
		remark = substr(text, RSTART + 1)
		emit_code(substr(text, 1, RSTART - 1), indent)
		emit_code(remark, indent "    ")
		return
	}
	remark = text ~ /^\/\*/
	if (!remark && length(indent text) > WIDTH && index(text, ",") == 0)
		sub(/\(/, "(@", text)
	else if (!remark && index(text, ",") > WIDTH)
		sub(/\(/, "(@", text)
	gsub(remark ? " " : ", ", "&@", text)
	count = split(text, words, "@")
	line = indent words[1]
	for (i = 2; i <= count; i++) {
		if (length(line words[i]) > WIDTH) {
			emit_code_line(line)
			line = indent (remark ? "   " : "        ")
		}
		line = line words[i]
	}
	emit_code_line(line)
}

function emit_code_line(line) {
	sub(/ +$/, "", line)
	line = escaped(line)
	if (match(line, /gputopo_[a-z0-9_]+(\(|\)\(| \{)|define [A-Za-z_]+/)) {
		sub(/gputopo_[a-z0-9_]+(\(|\)\(| \{)/, "\\\\fB&\\\\fR", line)
		sub(/\(\\fR/, "\\\\fR(", line)
		sub(/ \{\\fR/, "\\\\fR {", line)
	}
	emit(line)
}

function add_file(name, text,    path) {
	if (folder == "") {
		print name ".3"
		return
	}
	path = folder "/" name ".3"
	printf "%s", text >path
	close(path)
}

function add_function(name) {
	if (!comment_lines)
		die("no comment says what " name "() does")
	names = names (names == "" ? "" : ", ") name
	add_file(name, ".so man3/" page ".3\n")
}

function end_group() {
	if (!in_group)
		return
	emit(".fi")
	if (comment_lines) {
		emit(".RS 4")
		emit_comment("")
		emit(".RE")
	}
	in_group = 0
}

function end_page() {
	end_group()
	if (page != "")
		add_file(page, ".TH " page " 3 \"\" gpu-topo\n.nh\n.ad l\n.SH NAME\n" \
			page ", " names " \\- " summary "\n.SH SYNOPSIS\n.B #include <" header ">\n" \
			".SH DESCRIPTION\n" body ".SH SEE ALSO\n.BR libgputopo (3)" \
			(page == "gputopo-conventions" ? "" : ",\n.BR gputopo\\-conventions (3)") "\n")
	body = names = ""
}

function end_comment(    i) {
	in_comment = 0
	if (comment[1] !~ /^gputopo-[a-z]+\(3\): /)
		return
	i = comment_lines
	comment_lines = 0
	end_page()
	comment_lines = i
	header = FILENAME
	sub(/.*\//, "", header)
	page = substr(comment[1], 1, index(comment[1], "(") - 1)
	summary = substr(comment[1], index(comment[1], ":") + 2)
	comment[1] = ""
	emit_comment(".PP")
	emit(".SH INTERFACE")
}

FNR == 1 {
	end_page()
	page = ""
}

in_comment && /^ \*\// {
	end_comment()
	next
}

in_comment {
	comment[++comment_lines] = substr($0, 4)
	next
}

/^\/\*/ {
	end_group()
	in_comment = $0 == "/*"
	comment_lines = !in_comment
	comment[1] = substr($0, 4, length($0) - 6)
	next
}

/^$/ {
	end_group()
	next
}

# What only a compiler needs.
/^#(if|endif|include|pragma|define GPUTOPO_H$)|^extern "C"|^}$|^struct [a-z_]+;$/ {
	next
}

{
	line = $0
	if (code == "")
		indent = line ~ /^\t/ ? "    " : ""
	sub(/^[ \t]+/, "", line)
	code = code (code == "" ? "" : " ") line
	if (code ~ /\\$/ || (code ~ /\/\*/ && code !~ /\*\//) || (code ~ /^[^#].*\(/ && code ~ /,$/))
		next
	if (!in_group)
		emit(".PP\n.nf")
	in_group = 1
	sub(/ *\\ .*/, "", code)
	if (indent == "" && code !~ /^(#|typedef)/ && match(code, /gputopo_[a-z0-9_]+\(/))
		add_function(substr(code, RSTART, RLENGTH - 1))
	emit_code(code, indent)
	code = ""
}

END {
	if (!failed)
		end_page()
}
