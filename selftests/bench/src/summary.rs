//! Order statistics of repeated timings.

use std::time::Duration;

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// The nearest-rank percentile, in milliseconds. There must be at least one timing.
pub fn percentile_ms(timings: &mut [Duration], percent: usize) -> f64 {
    timings.sort_unstable();
    milliseconds(timings[(timings.len() * percent).div_ceil(100) - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_rank() {
        let mut timings = [9, 1, 500, 3, 2].map(Duration::from_secs);
        assert_eq!(percentile_ms(&mut timings, 50), 3_000.0);
        assert_eq!(percentile_ms(&mut timings, 99), 500_000.0);
        assert_eq!(percentile_ms(&mut timings[..1], 50), 1_000.0);
    }
}
