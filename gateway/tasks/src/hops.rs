//! The hop rule, as arithmetic. Admission applies it to the stored counts.

use crate::CallerKind;

/// Who asks, as far as counting goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    /// Resets the thread's count.
    Person,
    /// A service or a workflow's step: neither counts nor resets.
    Service,
    /// Counts.
    Agent,
}

impl From<CallerKind> for Asker {
    fn from(kind: CallerKind) -> Self {
        match kind {
            CallerKind::Person => Self::Person,
            CallerKind::Service => Self::Service,
            _ => Self::Agent,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) thread: u32,
    pub(crate) chain: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Counted {
    /// What to store.
    pub(crate) counts: Counts,
    /// Which hop the task is.
    pub(crate) hop: u32,
    pub(crate) held: bool,
}

/// `claimed` is the sending chain's own count.
pub(crate) fn count(asker: Asker, before: Counts, claimed: u32, cap: u32) -> Counted {
    let Counts { thread, chain } = Counts { chain: before.chain.max(claimed), ..before };
    let (counts, hop) = match asker {
        Asker::Person => (Counts { thread: 0, chain }, chain),
        Asker::Service => (Counts { thread, chain }, chain),
        Asker::Agent => {
            let next = Counts { thread: thread.saturating_add(1), chain: chain.saturating_add(1) };
            (next, next.thread.max(next.chain))
        }
    };
    let held = if asker == Asker::Agent { thread.max(chain) >= cap } else { claimed > cap };
    Counted {
        counts: if held && asker == Asker::Agent { Counts { thread, chain } } else { counts },
        hop,
        held,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn three_run_and_the_fourth_is_held() {
        let mut counts = Counts::default();
        let hops = [(); 5].map(|()| {
            let counted = count(Asker::Agent, counts, 0, 3);
            counts = counted.counts;
            (counted.hop, counted.held)
        });
        assert_eq!(hops, [(1, false), (2, false), (3, false), (4, true), (4, true)]);
    }

    #[test]
    fn a_claim_raises_the_count_and_never_lowers_it() {
        let at = |thread, chain| Counts { thread, chain };
        assert!(count(Asker::Agent, at(3, 0), 0, 3).held);
        assert!(count(Asker::Agent, at(0, 0), 3, 3).held);
        assert_eq!(count(Asker::Service, at(1, 0), 3, 3), Counted { counts: at(1, 3), hop: 3, held: false });
        assert!(count(Asker::Person, at(0, 0), u32::MAX, 3).held);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_chain_and_no_thread_without_a_person_runs_more_hops_than_the_cap(
            cap in 0..5u32,
            asks in prop::collection::vec((0..6usize, 0..3usize, 0..3usize, prop_oneof![9 => Just(0), 1 => any::<u32>()]), 0..60),
        ) {
            let (mut threads, mut chains) = ([0; 3], [0; 3]);
            let (mut ran_in_thread, mut ran_in_chain) = ([0; 3], [0; 3]);
            for (who, thread, chain, claimed) in asks {
                let asker = *[Asker::Person, Asker::Service].get(who).unwrap_or(&Asker::Agent);
                let counted = count(asker, Counts { thread: threads[thread], chain: chains[chain] }, claimed, cap);
                prop_assert!(counted.counts.chain >= chains[chain]);
                (threads[thread], chains[chain]) = (counted.counts.thread, counted.counts.chain);
                match asker {
                    Asker::Person => ran_in_thread[thread] = 0,
                    Asker::Agent if !counted.held => {
                        ran_in_thread[thread] += 1;
                        ran_in_chain[chain] += 1;
                    }
                    _ => {}
                }
                prop_assert!(ran_in_thread[thread] <= cap && ran_in_chain[chain] <= cap);
            }
        }
    }
}
