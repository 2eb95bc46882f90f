//! Shell scripts in the loop's three roles.

use std::collections::BTreeMap;

use crate::support::*;

pub const PLAN: &str = "# Greet the world\n\n## Steps\n- DECISION: plain text only\n\n## Risks\nNone.\n";
pub const CLOSEOUT: &str = "printf '\\n## Closeout\\nVerified: read it back\\nAttempted-blocked (cause): none\\n\
                            Deferred (tracked in): none\\nNot claimed: speed\\n'";
pub const APPROVE: &str = "printf '## Briefing\\nMind the comma.\\n\\nMERGE_DECISION: APPROVE\\n'";
pub const REJECT: &str = "printf 'The world is missing.\\n\\nMERGE_DECISION: REQUEST_CHANGES\\n'";

/// What each kind of turn runs, with its prompt in `$prompt`.
pub struct Crew(BTreeMap<&'static str, String>);

impl Crew {
    /// The reviewer turns the first change down and approves the fix.
    pub fn usual() -> Self {
        let crew = Self(BTreeMap::new())
            .with("plan", &format!("echo '{PLAN}'"))
            .with("improve", &format!("echo '{PLAN}\n## Checks\nRead it back.'"))
            .with("judge", "echo 'PLAN_STATUS: approved'")
            .with(
                "implement",
                &format!("echo hello >greeting.txt; echo 'COMMIT_SUBJECT: Add a greeting'; {CLOSEOUT}"),
            );
        crew.with("review", REJECT)
            .with("fix", "echo 'hello, world' >greeting.txt")
            .with("review-fix", APPROVE)
    }

    /// The reviewer approves at once.
    pub fn easy() -> Self {
        Self::usual().with("review", APPROVE)
    }

    pub fn with(mut self, turn: &'static str, script: &str) -> Self {
        self.0.insert(turn, script.into());
        self
    }

    /// Makes a turn say `at TURN` and then wait at the gate.
    pub fn held(self, turn: &'static str, gate: &Gate) -> Self {
        let script = format!("printf 'at {turn}.\\n\\n'; {}; {}", gate.wait(), self.0[turn]);
        self.with(turn, &script)
    }

    /// The agents `claude` and `codex`, of which either can take any role.
    pub fn config(&self) -> String {
        let patterns = [
            ("plan", "'You are the planner'*"),
            ("improve", "'You are the implementer. Review'*"),
            ("judge", "'You are the reviewer. Judge the plan'*"),
            ("implement", "Implement:*"),
            ("fix", "Fix*"),
            ("review-fix", "*'+hello, world'*"),
            ("review", "*"),
        ];
        let cases = patterns.map(|(turn, pattern)| format!("{pattern}) {}\n;;\n", self.0[turn])).concat();
        let script = format!("prompt=$(cat)\ncase $prompt in\n{cases}esac");
        scripted("claude", &script) + &scripted("codex", &script)
    }
}

/// How many tasks of the two agents have ended with an outcome. The gateway must be running.
pub async fn turns(gateway: &Gateway, outcome: &str) -> usize {
    let tasks = [gateway.agent("claude").tasks().await, gateway.agent("codex").tasks().await].concat();
    tasks.iter().filter(|task| task.outcome() == outcome).count()
}
