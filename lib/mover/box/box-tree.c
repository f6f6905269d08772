/* SPDX-License-Identifier: MIT */
/*
 * The tree is a treap, in the order of the boxes' first bytes. A node's priority is a hash of its
 * address.
 */
#include "lib/mover/box/box-tree.h"

static uint64_t priority(const struct box_node *node)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15U, hash = (uintptr_t)node * golden_ratio;

	return (hash ^ hash >> 32) * golden_ratio;
}

static bool follows(const struct box_node *a, const struct box_node *b)
{
	for (size_t i = AXES; i-- > 0;)
		if (a->box.from[i] != b->box.from[i])
			return a->box.from[i] > b->box.from[i];
	return (uintptr_t)a > (uintptr_t)b;
}

static struct box_node *measure(struct box_node *node)
{
	node->around = node->box;
	for (size_t side = 0; side < 2; side++)
		if (node->children[side])
			node->around = box_around(&node->around, &node->children[side]->around);
	return node;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is logarithmic. */

/* This and the next two return the subtree's new root. */
static struct box_node *insert(struct box_node *root, struct box_node *node)
{
	struct box_node *child;
	bool side;

	if (!root)
		return node;
	side = follows(node, root);
	child = root->children[side] = insert(root->children[side], node);
	if (priority(child) <= priority(root))
		return measure(root);
	root->children[side] = child->children[!side];
	child->children[!side] = measure(root);
	return measure(child);
}

static struct box_node *join(struct box_node *before, struct box_node *after)
{
	if (!before || !after)
		return before ? before : after;
	if (priority(before) > priority(after)) {
		before->children[1] = join(before->children[1], after);
		return measure(before);
	}
	after->children[0] = join(before, after->children[0]);
	return measure(after);
}

static struct box_node *extract(struct box_node *root, struct box_node *node)
{
	const bool side = follows(node, root);

	if (root == node)
		return join(node->children[0], node->children[1]);
	root->children[side] = extract(root->children[side], node);
	return measure(root);
}

struct box_node *box_tree_find(const struct box_tree *tree, const struct box *box,
			       bool (*accepts)(struct box_node *node, const void *data),
			       const void *data)
{
	for (struct box_node *node = tree->root; node && boxes_overlap(&node->around, box);
	     node = node->children[1]) {
		struct box_node *found;

		if (boxes_overlap(&node->box, box) && (!accepts || accepts(node, data)))
			return node;
		found = box_tree_find(&(struct box_tree){ node->children[0] }, box, accepts, data);
		if (found)
			return found;
	}
	return NULL;
}

/* NOLINTEND(misc-no-recursion) */

void box_tree_add(struct box_tree *tree, struct box_node *node, const struct box *box)
{
	*node = (struct box_node){ *box, *box };
	tree->root = insert(tree->root, node);
}

void box_tree_remove(struct box_tree *tree, struct box_node *node)
{
	tree->root = extract(tree->root, node);
}
