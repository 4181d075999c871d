// The flame graph's boxes. Each is worked out only when it is about to be drawn.

import { NONE } from "./data.js";

/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Box
 * @property {number} func NONE at the root, which stands for everything.
 * @property {Box | null} parent
 * @property {number} time
 * @property {number} members The first of the nodes merged into it.
 * @property {Box[] | null} children
 */

/**
 * @param {number} func
 * @param {Box | null} parent
 * @returns {Box}
 */
function newBox(func, parent) {
  return { func, parent, time: 0, members: NONE, children: null };
}

export class FlameTree {
  /** @param {Tree} tree */
  constructor(tree) {
    this.nodes = tree.profile.nodes;
    this.tree = tree;
    this.inverted = false;
    // A box's members are a linked list. Top down they are nodes. Inverted they are places in
    // `tree.stacks`, each with the node that it has been followed up to, and its time.
    this.next = new Int32Array(this.nodes.count);
    this.reached = new Int32Array(tree.stacks.length);
    this.times = new Float64Array(tree.stacks.length);
    /** @type {(Box | null)[]} By function: its latest box. */
    this.boxOf = tree.profile.functions.map(() => null);
    this.root = newBox(NONE, null);
  }

  /**
   * Forgets the boxes, and takes up the tree's present weights.
   * @param {boolean} inverted
   */
  reset(inverted) {
    this.inverted = inverted;
    this.boxOf.fill(null);
    this.root = newBox(NONE, null);
    this.root.time = this.tree.sum;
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
    this.tree.stacks.forEach((node, stack) => {
      this.times[stack] = this.tree.self[node];
      if (this.times[stack] > 0) this.addCaller(this.root, stack, node);
    });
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
    this.add(box, this.nodes.func[node], stack, this.times[stack]);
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
      box = this.boxOf[func] = newBox(func, parent);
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
