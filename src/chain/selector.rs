//! Finding the prefixes that a value starts with.
//!
//! A radix tree that looks only at the bytes where prefixes part, then compares once.
//! `benches/selector.rs` measures it beside the alternatives.

use std::ops::Range;

/// In `children` and `parent`: no such node or prefix.
const NONE: u32 = u32::MAX;

#[derive(Debug)]
pub struct Selector {
    /// The distinct prefixes, sorted.
    prefixes: Vec<Prefix>,
    /// The root is first.
    nodes: Vec<Node>,
    /// Each node's children, indexed by byte.
    children: Vec<u32>,
}

#[derive(Debug)]
struct Prefix {
    bytes: Box<[u8]>,
    /// Where it stands in the chain, in order.
    positions: Vec<usize>,
    /// The longest other prefix that this one starts with.
    parent: u32,
}

#[derive(Debug)]
struct Node {
    /// How many bytes the prefixes below share. The next byte chooses a child.
    depth: usize,
    /// The longest prefix that ends here or above.
    prefix: u32,
    lowest_byte: u8,
    children: Range<u32>,
}

/// The positions of the prefixes that a value starts with.
#[derive(Debug, PartialEq, Eq)]
pub enum Matches {
    None,
    One(usize),
    /// In order.
    Many(Vec<usize>),
}

impl Selector {
    pub fn new<'a>(prefixes: impl IntoIterator<Item = (&'a [u8], usize)>) -> Self {
        let mut sorted: Vec<_> = prefixes.into_iter().collect();
        sorted.sort_unstable();
        let distinct = sorted.chunk_by(|a, b| a.0 == b.0).map(|same| Prefix {
            bytes: same[0].0.into(),
            positions: same.iter().map(|&(_, position)| position).collect(),
            parent: NONE,
        });
        let mut this = Self { prefixes: distinct.collect(), nodes: Vec::new(), children: Vec::new() };

        // Each item is a run of prefixes that becomes a node, and the longest prefix above it.
        let mut queue = vec![(0..this.prefixes.len(), NONE)];
        while let Some((run, above)) = queue.get(this.nodes.len()).cloned() {
            let node = this.build_node(run, above, &mut queue);
            this.nodes.push(node);
        }
        this
    }

    fn build_node(
        &mut self,
        mut run: Range<usize>,
        above: u32,
        queue: &mut Vec<(Range<usize>, u32)>,
    ) -> Node {
        let mut node = Node { depth: 0, prefix: above, lowest_byte: 0, children: 0..0 };
        if run.is_empty() {
            return node;
        }
        let (first, last) = (&self.prefixes[run.start].bytes, &self.prefixes[run.end - 1].bytes);
        node.depth = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        if first.len() == node.depth {
            self.prefixes[run.start].parent = above;
            node.prefix = run.start as u32;
            run.start += 1;
        }

        let table = self.children.len();
        let longer = &self.prefixes[run.clone()];
        node.lowest_byte = longer.first().map_or(0, |prefix| prefix.bytes[node.depth]);
        for branch in longer.chunk_by(|a, b| a.bytes[node.depth] == b.bytes[node.depth]) {
            self.children.resize(table + usize::from(branch[0].bytes[node.depth] - node.lowest_byte), NONE);
            self.children.push(queue.len() as u32);
            queue.push((run.start..run.start + branch.len(), node.prefix));
            run.start += branch.len();
        }
        node.children = table as u32..self.children.len() as u32;
        node
    }

    #[inline(always)]
    pub fn select(&self, value: &[u8]) -> Matches {
        let mut node = &self.nodes[0];
        while let Some(child) = self.child(node, value) {
            node = child;
        }
        // The descent skipped bytes, so this prefix and its parents are only candidates.
        let mut candidate = self.prefixes.get(node.prefix as usize);
        while let Some(prefix) = candidate {
            if value.starts_with(&prefix.bytes) {
                return match prefix.positions[..] {
                    [only] if prefix.parent == NONE => Matches::One(only),
                    _ => Matches::Many(self.positions_from(prefix)),
                };
            }
            candidate = self.parent(prefix);
        }
        Matches::None
    }

    #[inline]
    fn child(&self, node: &Node, value: &[u8]) -> Option<&Node> {
        let slot = node.children.start + u32::from(value.get(node.depth)?.wrapping_sub(node.lowest_byte));
        if slot >= node.children.end {
            return None;
        }
        self.nodes.get(self.children[slot as usize] as usize)
    }

    #[inline]
    fn parent(&self, prefix: &Prefix) -> Option<&Prefix> {
        self.prefixes.get(prefix.parent as usize)
    }

    #[cold]
    fn positions_from(&self, longest: &Prefix) -> Vec<usize> {
        let matching = std::iter::successors(Some(longest), |prefix| self.parent(prefix));
        let mut positions: Vec<_> = matching.flat_map(|prefix| &prefix.positions).copied().collect();
        positions.sort_unstable();
        positions
    }
}
