//! The hop rule, as arithmetic. `hop_counts` applies it to the stored counts.

use hopgate_ledger::CallerKind;

/// Who asks, as far as counting goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    /// Resets the thread's count, but for the hops that came after her words.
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
            CallerKind::Agent | _ => Self::Agent,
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

/// One request, as far as counting goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ask {
    pub(crate) asker: Asker,
    /// The sending chain's own count.
    pub(crate) claimed: u32,
    /// How many hops the thread has counted since the request was written. A webhook can be that late.
    pub(crate) later_hops: u32,
}

pub(crate) fn count(Ask { asker, claimed, later_hops }: Ask, before: Counts, cap: u32) -> Counted {
    let Counts { thread, chain } = Counts { chain: before.chain.max(claimed), ..before };
    let (counts, hop) = match asker {
        Asker::Person => (Counts { thread: thread.min(later_hops), chain }, chain),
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

    fn ask(asker: Asker, claimed: u32) -> Ask {
        Ask { asker, claimed, later_hops: 0 }
    }

    #[test]
    fn three_run_and_the_fourth_is_held() {
        let mut counts = Counts::default();
        let hops = [(); 5].map(|()| {
            let counted = count(ask(Asker::Agent, 0), counts, 3);
            counts = counted.counts;
            (counted.hop, counted.held)
        });
        assert_eq!(hops, [(1, false), (2, false), (3, false), (4, true), (4, true)]);
    }

    #[test]
    fn a_claim_raises_the_count_and_never_lowers_it() {
        let at = |thread, chain| Counts { thread, chain };
        assert!(count(ask(Asker::Agent, 0), at(3, 0), 3).held);
        assert!(count(ask(Asker::Agent, 3), at(0, 0), 3).held);
        assert_eq!(
            count(ask(Asker::Service, 3), at(1, 0), 3),
            Counted { counts: at(1, 3), hop: 3, held: false }
        );
        assert!(count(ask(Asker::Person, u32::MAX), at(0, 0), 3).held);
    }

    #[test]
    fn late_words_reset_only_the_hops_before_them_and_never_raise_the_count() {
        let after = |thread, later_hops| {
            count(Ask { later_hops, ..ask(Asker::Person, 0) }, Counts { thread, chain: 0 }, 3).counts.thread
        };
        assert_eq!([after(3, 0), after(3, 1), after(1, 3)], [0, 1, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_chain_and_no_thread_without_a_person_runs_more_hops_than_the_cap(
            cap in 0..5u32,
            asks in prop::collection::vec(
                (0..6usize, 0..3usize, 0..3usize, prop_oneof![9 => Just(0), 1 => any::<u32>()], prop_oneof![Just(0), 0..20usize]),
                0..60,
            ),
        ) {
            let (mut threads, mut chains) = ([0; 3], [0; 3]);
            // For each thread: when its hops ran, and when the latest words that have arrived were written.
            let (mut ran_at, mut spoke_at) = ([vec![], vec![], vec![]], [0; 3]);
            let mut ran_in_chain = [0; 3];
            let since = |times: &[usize], start| times.iter().filter(|at| **at >= start).count() as u32;
            for (now, (who, thread, chain, claimed, delay)) in asks.into_iter().enumerate() {
                let asker = *[Asker::Person, Asker::Service].get(who).unwrap_or(&Asker::Agent);
                let said_at = now.saturating_sub(delay);
                let ask = Ask { asker, claimed, later_hops: since(&ran_at[thread], said_at) };
                let counted = count(ask, Counts { thread: threads[thread], chain: chains[chain] }, cap);
                prop_assert!(counted.counts.chain >= chains[chain]);
                (threads[thread], chains[chain]) = (counted.counts.thread, counted.counts.chain);
                match asker {
                    Asker::Person => spoke_at[thread] = said_at.max(spoke_at[thread]),
                    Asker::Agent if !counted.held => {
                        ran_at[thread].push(now);
                        ran_in_chain[chain] += 1;
                    }
                    Asker::Agent | Asker::Service => {}
                }
                let ran_in_thread = since(&ran_at[thread], spoke_at[thread]);
                prop_assert_eq!(threads[thread], ran_in_thread);
                prop_assert!(ran_in_thread <= cap && ran_in_chain[chain] <= cap);
            }
        }
    }
}
