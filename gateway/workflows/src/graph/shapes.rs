//! The ready-made graphs: sequential, parallel and consensus.

use super::{Graph, MOST_TASKS, StepSpec};
use crate::Invalid;

impl Graph {
    /// The first agent generates, those in the middle review in turn, and the last fixes.
    /// Of two agents, the first fixes its own work.
    pub fn sequential(agents: &[String]) -> Result<Self, Invalid> {
        let (author, reviewers, fixer) = match agents {
            [] => return Err(no_agents()),
            [only] => (only, agents, only),
            [author, reviewer] => (author, std::slice::from_ref(reviewer), author),
            [author, reviewers @ .., fixer] => (author, reviewers, fixer),
        };
        let mut steps = vec![step("generate", std::slice::from_ref(author), None)];
        let mut so_far = "The request:\n\n{{request}}\n\nThe work:\n\n{{steps.generate}}".to_owned();
        for (reviewer, number) in reviewers.iter().zip(1..) {
            let name = if reviewers.len() == 1 { "review".into() } else { format!("review-{number}") };
            let prompt = format!(
                "{so_far}\n\nReview the work against the request. List what is wrong or missing, the worst \
                 first, or say that nothing is."
            );
            let review = step(&name, std::slice::from_ref(reviewer), Some(prompt));
            steps.push(StepSpec { read_only: true, ..review });
            so_far += &format!("\n\nA review:\n\n{{{{steps.{name}}}}}");
        }
        let prompt = format!("{so_far}\n\nFix what the review found, and answer with the finished work.");
        steps.push(step("fix", std::slice::from_ref(fixer), Some(prompt)));
        Self::pipeline(steps)
    }

    /// Every agent gets the request. It completes if `quorum` of them do, by default one.
    pub fn parallel(agents: &[String], quorum: Option<usize>) -> Result<Self, Invalid> {
        Self::pipeline(vec![broadcast(agents, quorum.unwrap_or(1))?])
    }

    /// Every agent answers, read-only. If `quorum` of them do, by default most, the synthesizer joins the answers.
    pub fn consensus(agents: &[String], synthesizer: &str, quorum: Option<usize>) -> Result<Self, Invalid> {
        let answer =
            StepSpec { read_only: true, ..broadcast(agents, quorum.unwrap_or(agents.len() / 2 + 1))? };
        let prompt = "The request:\n\n{{request}}\n\nThe answers, given independently:\n\n{{steps.answer}}\n\n\
                      Write the one best answer to the request. Say where the answers agree, and where they \
                      differ say which is right and why.";
        Self::pipeline(vec![answer, step("synthesize", &[synthesizer.into()], Some(prompt.into()))])
    }
}

fn broadcast(agents: &[String], quorum: usize) -> Result<StepSpec, Invalid> {
    match agents.len() {
        count @ 1..=MOST_TASKS if !(1..=count).contains(&quorum) => {
            Err(Invalid(format!("its `quorum` is {quorum}; with these agents it must be 1 to {count}")))
        }
        1..=MOST_TASKS => Ok(StepSpec { quorum: Some(quorum), ..step("answer", agents, None) }),
        _ => Err(no_agents()),
    }
}

fn step(name: &str, agents: &[String], prompt: Option<String>) -> StepSpec {
    StepSpec { name: name.into(), agents: agents.into(), prompt, ..StepSpec::default() }
}

fn no_agents() -> Invalid {
    Invalid(format!("list 1 to {MOST_TASKS} `agents`"))
}
