//! Choices that follow a fuzzer's bytes, and then a seed.

use crate::testing::seeded::derive;

#[derive(Debug)]
pub(super) struct Choices<'a> {
    input: &'a [u8],
    /// With none, each choice after the input is the simplest.
    seed: Option<u64>,
    /// The seed's bytes that have not been used, and how many blocks of them there have been.
    spare: Vec<u8>,
    blocks: u64,
}

impl<'a> Choices<'a> {
    pub(super) fn new(input: &'a [u8], seed: Option<u64>) -> Self {
        Self { input, seed, spare: Vec::new(), blocks: 0 }
    }

    pub(super) fn byte(&mut self) -> u8 {
        if let Some(&byte) = self.input.split_off_first() {
            return byte;
        }
        if let Some(seed) = self.seed.filter(|_| self.spare.is_empty()) {
            self.spare.extend(derive(seed, b'c', &self.blocks.to_le_bytes()));
            self.blocks += 1;
        }
        self.spare.pop().unwrap_or_default()
    }

    pub(super) fn flip(&mut self) -> bool {
        self.byte() % 2 == 1
    }

    /// A number from 0 to `most`, from as few bytes as that needs.
    pub(super) fn up_to(&mut self, most: usize) -> usize {
        let (most, mut number) = (most as u64, 0);
        for _ in 0..(u64::BITS - most.leading_zeros()).div_ceil(8) {
            number = number << 8 | u64::from(self.byte());
        }
        (number % most.saturating_add(1)) as usize
    }

    /// One of `options`, which must not be empty.
    pub(super) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.up_to(options.len() - 1)].clone()
    }

    pub(super) fn bytes(&mut self, most: usize) -> Vec<u8> {
        (0..self.up_to(most)).map(|_| self.byte()).collect()
    }
}
