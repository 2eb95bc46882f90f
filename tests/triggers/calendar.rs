//! When a schedule is due, also where clocks change.

use chrono::DateTime;
use hopgate_dispatch::Schedule;
use proptest::{prelude::*, test_runner::RngSeed};

fn runs(pattern: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let schedule = Schedule::new(pattern).unwrap().in_zone(zone).unwrap();
    let start = DateTime::parse_from_rfc3339(after).unwrap().timestamp_millis();
    let times = std::iter::successors(Some(start), |time| schedule.next_after(*time));
    times.skip(1).take(count).map(|time| schedule.show(time)).collect()
}

#[test]
fn a_clock_change_neither_skips_nor_doubles_a_run() {
    let spring = |pattern| runs(pattern, "europe/oslo", "2026-03-29T01:00:00+01:00", 2);
    assert_eq!(spring("30 2 * * *"), ["2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"]);
    assert_eq!(spring("30 2,14 * * *"), ["2026-03-29T03:00:00+02:00", "2026-03-29T14:30:00+02:00"]);
    assert_eq!(spring("30 */2 * * *"), ["2026-03-29T03:00:00+02:00", "2026-03-29T04:30:00+02:00"]);
    assert_eq!(spring("30 * * * *"), ["2026-03-29T01:30:00+01:00", "2026-03-29T03:30:00+02:00"]);

    let autumn = |pattern| runs(pattern, "Europe/Oslo", "2026-10-25T02:00:00+02:00", 2);
    assert_eq!(autumn("30 2 * * *"), ["2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"]);
    assert_eq!(autumn("30 */2 * * *"), ["2026-10-25T02:30:00+02:00", "2026-10-25T04:30:00+01:00"]);
    assert_eq!(autumn("30 * * * *"), ["2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"]);
    assert_eq!(autumn("@hourly"), ["2026-10-25T02:00:00+01:00", "2026-10-25T03:00:00+01:00"]);
    // The first pass was served late, when the second had begun.
    let late = runs("30 2 * * *", "Europe/Oslo", "2026-10-25T02:10:00+01:00", 1);
    assert_eq!(late, ["2026-10-26T02:30:00+01:00"]);
    assert_eq!(runs(" 0  6 * * mon\r\n", "UTC", "2026-01-01T00:00:00Z", 1), ["2026-01-05T06:00:00Z"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_daily_schedule_runs_once_on_each_day_of_a_year(
        minute in 0..60,
        hour in 0..5,
        zone in prop::sample::select(&["Europe/London", "America/Santiago", "America/New_York", "Australia/Lord_Howe"][..]),
    ) {
        let runs = runs(&format!("{minute} {hour} * * *"), zone, "2026-01-01T00:00:00Z", 365);
        let days = Vec::from_iter(runs.iter().map(|run| DateTime::parse_from_rfc3339(run).unwrap().date_naive()));
        prop_assert!(days.len() == 365 && days.windows(2).all(|pair| pair[0].succ_opt() == Some(pair[1])));
    }

    #[test]
    fn any_pattern_is_refused_or_moves_on(pattern in r"(([0-9]{1,3}|\*|L|\?|mon|é)([-/,#W+][0-9L]{0,2})? ){4,7}") {
        if let Ok(schedule) = Schedule::new(&pattern) {
            prop_assert!(schedule.next_after(1_800_000_000_500).is_some_and(|next| next > 1_800_000_000_500));
        }
    }
}
