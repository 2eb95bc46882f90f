//! One scope's vectors in memory, and the scan over them.
//!
//! A vector is kept as one byte a dimension. That is a quarter of the memory to read in a scan, and moves a
//! cosine by a few thousandths.

use std::collections::HashMap;

/// With more, a dot product could overflow its 32 bits.
pub(crate) const MOST_DIMENSIONS: usize = 8192;
const NOTE_STEPS: f32 = 127.0;
const PROBE_STEPS: f32 = 2047.0;

/// The vector's values in whole steps up to `steps`, and what one step is worth at unit length.
fn quantize(vector: &[f32], steps: f32) -> (impl Iterator<Item = f32>, f32) {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let whole = vector.iter().map(move |x| (x / largest * steps).round());
    let length = whole.clone().map(|x| x * x).sum::<f32>().sqrt();
    (whole, if length > 0.0 { length.recip() } else { 0.0 })
}

/// A query's vector, ready to be compared.
pub(crate) struct Probe {
    values: Vec<i16>,
    step: f32,
}

impl Probe {
    pub(crate) fn new(vector: &[f32]) -> Self {
        let (values, step) = quantize(vector, PROBE_STEPS);
        Self { values: values.take(MOST_DIMENSIONS).map(|x| x as i16).collect(), step }
    }

    fn cosine(&self, values: &[i8], step: f32) -> f32 {
        let dot =
            |a: &[i16], b: &[i8]| a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum::<i32>();
        // Blocks of this size compile to the fastest vector instructions.
        let ((own, own_rest), (other, other_rest)) =
            (self.values.as_chunks::<32>(), values.as_chunks::<32>());
        let dot = own.iter().zip(other).map(|(a, b)| dot(a, b)).sum::<i32>() + dot(own_rest, other_rest);
        dot as f32 * step * self.step
    }
}

pub(crate) struct Vectors {
    dimensions: usize,
    /// Each row's note and step.
    rows: Vec<(u64, f32)>,
    values: Vec<i8>,
    row_of: HashMap<u64, usize>,
}

impl Vectors {
    pub(crate) fn new(dimensions: usize) -> Self {
        Self { dimensions: dimensions.max(1), rows: Vec::new(), values: Vec::new(), row_of: HashMap::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// A vector of another length is left out.
    pub(crate) fn insert(&mut self, note: u64, vector: &[f32]) {
        self.remove(note);
        if vector.len() == self.dimensions {
            let (values, step) = quantize(vector, NOTE_STEPS);
            self.row_of.insert(note, self.rows.len());
            self.rows.push((note, step));
            self.values.extend(values.map(|x| x as i8));
        }
    }

    /// Returns whether the note was there. The last row takes its place.
    pub(crate) fn remove(&mut self, note: u64) -> bool {
        let Some(row) = self.row_of.remove(&note) else { return false };
        self.rows.swap_remove(row);
        let end = self.rows.len() * self.dimensions;
        self.values.copy_within(end.., row * self.dimensions);
        self.values.truncate(end);
        self.row_of.extend(self.rows.get(row).map(|&(moved, _)| (moved, row)));
        true
    }

    pub(crate) fn cosine(&self, probe: &Probe, note: u64) -> Option<f32> {
        let row = *self.row_of.get(&note)?;
        Some(probe.cosine(self.values.chunks_exact(self.dimensions).nth(row)?, self.rows.get(row)?.1))
    }

    /// The `most` nearest of the wanted notes whose cosine is at least `floor`, nearest first.
    pub(crate) fn nearest(
        &self,
        probe: &Probe,
        most: usize,
        mut floor: f32,
        wanted: impl Fn(u64) -> bool,
    ) -> Vec<u64> {
        let mut best: Vec<(u64, f32)> = Vec::new();
        for (values, &(note, step)) in self.values.chunks_exact(self.dimensions).zip(&self.rows) {
            let cosine = probe.cosine(values, step);
            if cosine >= floor && wanted(note) {
                best.insert(best.partition_point(|&(_, other)| other > cosine), (note, cosine));
                if best.len() > most {
                    floor = best.pop().map_or(floor, |(_, dropped)| dropped);
                }
            }
        }
        best.into_iter().map(|(note, _)| note).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn exact(a: &[f32], b: &[f32]) -> f32 {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
    }

    #[test]
    fn the_scan_agrees_with_exact_cosines_through_inserts_and_removals() {
        let mut random = StdRng::seed_from_u64(1);
        let vector =
            |random: &mut StdRng| (0..384).map(|_| random.random_range(-3.0..3.0)).collect::<Vec<f32>>();
        let (mut vectors, mut truth) = (Vectors::new(384), HashMap::new());
        for _ in 0..600 {
            let note = random.random_range(0..200);
            if random.random_bool(0.3) {
                assert_eq!(vectors.remove(note), truth.remove(&note).is_some());
            } else {
                truth.insert(note, vector(&mut random));
                vectors.insert(note, &truth[&note]);
            }
        }
        let query = vector(&mut random);
        let probe = Probe::new(&query);
        let cosine = |note: &u64| vectors.cosine(&probe, *note).unwrap();
        assert_eq!(vectors.len(), truth.len());
        for (note, vector) in &truth {
            assert!((cosine(note) - exact(&query, vector)).abs() < 0.002);
        }
        let mut even: Vec<u64> = truth.keys().copied().filter(|note| note % 2 == 0).collect();
        even.sort_by(|a, b| cosine(b).total_cmp(&cosine(a)));
        assert_eq!(vectors.nearest(&probe, 10, -1.0, |note| note % 2 == 0), even[..10]);
    }

    #[test]
    fn extreme_vectors_neither_overflow_nor_rank() {
        let mut vectors = Vectors::new(MOST_DIMENSIONS);
        vectors.insert(1, &[f32::MAX; MOST_DIMENSIONS]);
        vectors.insert(2, &[0.0; MOST_DIMENSIONS]);
        vectors.insert(3, &[f32::NAN; MOST_DIMENSIONS]);
        vectors.insert(4, &[1.0]);
        assert_eq!(vectors.nearest(&Probe::new(&[1.0; MOST_DIMENSIONS]), 5, 0.1, |_| true), [1]);
    }
}
