// The flame graph's boxes. Each is worked out only when it is about to be drawn.

import { NONE } from "./data.js";

/** @import { Profile } from "./data.js" */
/** @import { Tree } from "./selection.js" */

/**
 * @typedef {object} Box
 * @property {number} func NONE at the root, which stands for everything.
 * @property {Box | null} parent
 * @property {number} time
 * @property {number} members The first of the nodes merged into it.
 * @property {Box[] | null} children
 */

export class FlameTree {
  /**
   * @param {Profile} profile
   * @param {Tree} tree
   * @param {boolean} inverted
   */
  constructor(profile, tree, inverted) {
    this.nodes = profile.nodes;
    this.tree = tree;
    this.inverted = inverted;
    // A box's members are a linked list. Top down they are nodes. Inverted they are stacks, each
    // with the node that it has been followed up to.
    this.next = new Int32Array(this.nodes.count);
    this.reached = new Int32Array(inverted ? this.nodes.count : 0);
    /** @type {(Box | undefined)[]} */
    this.boxOf = new Array(profile.functions.length);
    /** @type {Box} */
    this.root = { func: NONE, parent: null, time: tree.sum, members: NONE, children: null };
  }

  /**
   * The largest first.
   * @param {Box} box
   */
  children(box) {
    if (box.children) return box.children;

    /** @type {Box[]} */
    const children = (box.children = []);
    if (box === this.root) this.splitRoot();
    for (let member = box.members, following; member !== NONE; member = following) {
      following = this.next[member];
      if (this.inverted) this.addCaller(box, member, this.nodes.parent[this.reached[member]]);
      else this.addCallees(box, member + 1, this.nodes.end[member]);
    }
    return children.sort((a, b) => b.time - a.time);
  }

  /**
   * Follows the functions of `path` from the root, as far as they go.
   * @param {number[]} path
   */
  descend(path) {
    let box = this.root;
    for (const func of path) {
      const child = this.children(box).find((candidate) => candidate.func === func);
      if (!child) break;
      box = child;
    }
    return box;
  }

  splitRoot() {
    if (!this.inverted) {
      this.addCallees(this.root, 0, this.nodes.count);
      return;
    }
    for (let stack = 0; stack < this.nodes.count; stack++) {
      if (this.tree.self[stack] > 0) this.addCaller(this.root, stack, stack);
    }
  }

  /**
   * @param {Box} box
   * @param {number} first
   * @param {number} end
   */
  addCallees(box, first, end) {
    for (let node = first; node < end; node = this.nodes.end[node]) {
      const time = this.tree.total[node];
      if (time > 0) this.add(box, this.nodes.func[node], node, time);
    }
  }

  /**
   * @param {Box} box
   * @param {number} stack
   * @param {number} node
   */
  addCaller(box, stack, node) {
    if (node === NONE) return;
    this.reached[stack] = node;
    this.add(box, this.nodes.func[node], stack, this.tree.self[stack]);
  }

  /**
   * @param {Box} parent
   * @param {number} func
   * @param {number} member
   * @param {number} time
   */
  add(parent, func, member, time) {
    let box = this.boxOf[func];
    if (box?.parent !== parent) {
      box = this.boxOf[func] = { func, parent, time: 0, members: NONE, children: null };
      parent.children?.push(box);
    }
    box.time += time;
    this.next[member] = box.members;
    box.members = member;
  }
}

/**
 * The boxes from the root to `box`.
 * @param {Box} box
 */
export function ancestry(box) {
  const boxes = [box];
  for (let above = box.parent; above; above = above.parent) boxes.push(above);
  return boxes.reverse();
}
