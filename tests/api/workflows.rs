//! What `hopgate-workflows` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use hopgate_workflows::{
        Answer, Ask, Change, Checks, Command, Effect, Event, Evidence, Graph, GraphRun, Invalid, Loop,
        LoopSettings, Phase, Pull, Role, Standing, State, StepSpec, Summary, branch_name, commit_subject,
        rehearse, step,
    };

    implements!(StepSpec: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(StepSpec {
        name: String, agent: Option<String>, agents: Vec<String>, prompt: Option<String>,
        needs: Vec<String>, for_each: Option<String>, max_items: Option<usize>, quorum: Option<usize>,
        read_only: bool,
    });

    implements!(Graph: Debug + Clone + Eq + Serialize + DeserializeOwned + Send + Sync);
    methods!(Graph {
        pipeline(Vec<StepSpec>) -> Result<Graph, Invalid>;
        read_only(Graph) -> Graph;
        agents(&Graph) -> Vec<&str>;
        sequential(&[String]) -> Result<Graph, Invalid>;
        parallel(&[String], Option<usize>) -> Result<Graph, Invalid>;
        consensus(&[String], &str, Option<usize>) -> Result<Graph, Invalid>;
    });

    implements!(GraphRun: Debug + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync);

    implements!(Invalid: Clone + Eq + StdError + Send + Sync);

    implements!(State: Debug + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    variants!(State { Graph(GraphRun), Loop(Box<Loop>) });
    methods!(State {
        graph(Graph, &str) -> State;
        review_loop(LoopSettings, &str) -> Result<State, Invalid>;
    });

    implements!(Command: Debug + Clone + PartialEq + Send + Sync);
    variants!(Command {
        Ask(Ask), Do(Effect), Log(String), Save { name: String, text: String }, Question(String),
        Finish { reply: String, failure: Option<String> },
    });

    implements!(Ask: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Ask {
        id: u32, name: String, agent: String, seat: String, prompt: String, read_only: bool,
        model: Option<String>, effort: Option<String>,
    });

    implements!(Effect: Debug + Clone + Eq + Serialize + DeserializeOwned + Send + Sync);
    variants!(Effect {
        Prepare, Inspect, Check { command: String, head: String },
        Publish { head: String, title: String, body: String },
        Comment { pull: u64, id: u32, agent: String, text: String },
        Merge { pull: u64, head: String, title: String },
    });

    implements!(Event: Debug + Clone + PartialEq + Send + Sync);
    variants!(Event {
        Start, Resume { overrides: Box<LoopSettings>, note: String }, Answered(u32, Answer),
        Prepared { branch: String, base: String, head: String }, Inspected(Change), Checked(Evidence),
        Published(Option<Pull>), Commented, Merged(String), Failed(String),
    });

    implements!(Answer: Debug + Clone + Eq + Send + Sync);
    variants!(Answer { Said { by: String, text: String, refusals: u32 }, CutShort, Failed(String) });
    methods!(Answer {
        said(&str, &str) -> Answer;
    });

    implements!(Change: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Change { head: String, start: String, diff: String });
    methods!(Change {
        new(String, String, String) -> Change;
    });

    implements!(Evidence: Debug + Clone + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Evidence { passed: bool, output: String });
    methods!(Evidence {
        new(bool, String) -> Evidence;
    });

    implements!(Pull: Debug + Clone + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Pull { number: u64, url: String });
    methods!(Pull {
        new(u64, String) -> Pull;
    });

    implements!(Checks: Debug + Clone + Eq + Send + Sync);
    variants!(Checks { Absent, Failing(Vec<String>), Pending(Vec<String>), Passing });

    implements!(Standing: Debug + Clone + Eq + Send + Sync);
    fields!(Standing { head: String, checks: Checks, merged: bool });
    methods!(Standing {
        new(String, Checks, bool) -> Standing;
        refusal(&Standing, &str) -> Option<String>;
        may_improve(&Standing, &str) -> bool;
    });

    implements!(Phase: Debug + Copy + Default + Eq + Serialize + DeserializeOwned + Display + Send +
        Sync);
    variants!(Phase {
        Plan,
        ImprovePlan,
        ReviewPlan,
        Implement,
        Inspect,
        Check,
        Show,
        Review,
        Comment,
        Publish,
        Merge,
        Done,
    });

    implements!(Loop: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    methods!(Loop {
        goal(&Loop) -> &str;
        settings(&Loop) -> &LoopSettings;
        validate(&Loop, &LoopSettings) -> Result<(), Invalid>;
        summary(&Loop) -> Summary;
    });

    implements!(Summary: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send +
        Sync);
    fields!(Summary {
        phase: Phase, branch: Option<String>, base: Option<String>, head: Option<String>,
        plan_rounds: u32, rounds: u32, approved: bool, pull: Option<Pull>, merged: bool,
    });

    implements!(Role: Debug + Copy + Eq + Display + Send + Sync);
    variants!(Role { Planner, Implementer, Reviewer });

    implements!(LoopSettings: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(LoopSettings {
        planner: Option<String>, implementer: Option<String>, reviewer: Option<String>,
        models: BTreeMap<String, String>, efforts: BTreeMap<String, String>, plan: Option<String>,
        skip_plan_review: Option<bool>, base: Option<String>, branch: Option<String>,
        max_plan_rounds: Option<u32>, max_rounds: Option<u32>, pr_review: Option<bool>,
        merge: Option<bool>, check: Option<String>, wait_for_checks: Option<u64>,
    });
    methods!(LoopSettings {
        agent(&LoopSettings, Role) -> &str;
        roles(&LoopSettings) -> Vec<Role>;
        model(&LoopSettings, Role) -> Option<&str>;
        effort(&LoopSettings, Role) -> Option<&str>;
        overlaid(LoopSettings, LoopSettings) -> LoopSettings;
        validate(&LoopSettings) -> Result<(), Invalid>;
    });

    functions! {
        step(&mut State, Event) -> Vec<Command>;
        rehearse(LoopSettings, &str, &str) -> Result<Vec<Command>, Invalid>;
        branch_name(&str, &str) -> String;
        commit_subject(&str) -> Option<String>;
    }

    let _: [Role; 3] = Role::ALL;
}
