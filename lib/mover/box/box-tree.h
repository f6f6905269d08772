/* SPDX-License-Identifier: MIT */
/* A set of boxes, in which one that overlaps another is found without looking at them all. */
#pragma once

#include "lib/mover/box/box.h"

/* A node lives inside its owner, so adding one cannot fail. */
struct box_node {
	struct box box;
	struct box around; /* the least box that has all those of its subtree */
	struct box_node *children[2];
};

/* A zeroed tree is empty. */
struct box_tree {
	struct box_node *root;
};

void box_tree_add(struct box_tree *tree, struct box_node *node, const struct box *box);
void box_tree_remove(struct box_tree *tree, struct box_node *node);

/* Returns a node that overlaps the box and that the function, if given, accepts; or NULL. */
struct box_node *box_tree_find(const struct box_tree *tree, const struct box *box,
			       bool (*accepts)(struct box_node *node, const void *data),
			       const void *data);
