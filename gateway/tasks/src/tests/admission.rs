//! What becomes a task: repeats, rights, threads, room in the queue and answers to questions.

use std::sync::Arc;

use hopgate_ledger::{AuditKind, Caller, CallerKind, Door, Outcome, Place, Repository, State};

use super::world::{Queue, SECRET, World, answer_to, client, person};
use crate::{
    admission::Origin, audit::AdmissionDetail, error::Error, observer::Change, request::Request, rights,
    rows::millis, text,
};

#[test]
fn a_request_is_masked_stored_audited_and_queued() {
    let world = World::new();
    let task = world.send(&person(), Request::new("A", format!("use {SECRET}"))).unwrap();

    assert_eq!((&*task.agent, &*task.author, task.state, task.hop), ("a", "dana", State::Submitted, 0));
    assert_eq!(world.write(|_, tx| Ok(tx.requests(&task.id)?)).unwrap()[0].text, "use [masked]");
    assert_eq!(world.changes(&task), [Change::Admitted]);
    assert_eq!(world.queued(), [&*task.id]);
    let released_format = serde_json::json!({
        "agent": "a", "client": "dana", "door": "a2a", "hop": 0, "parent": null,
        "request": text::digest(["use [masked]"]), "source": null,
    });
    assert_eq!(world.audited(&task, AuditKind::Admission), [released_format.to_string()]);
    assert!(!serde_json::from_value::<AdmissionDetail>(released_format).unwrap().counted);
}

#[test]
fn a_threads_tasks_sort_in_the_order_of_admission_when_the_clock_goes_back() {
    let world = World::new();
    let first = world.ask("a");
    world.advance(-1000);
    let second =
        world.admit(Request::new("a", "more"), Origin::client(person(), world.thread(&first))).unwrap();
    assert!(first.id < second.id);
}

#[test]
fn a_repeated_message_returns_its_first_task_within_the_window() {
    let world = World::new();
    let send = |caller: &Caller, text| {
        world.send(caller, Request { message_id: Some("m1".into()), ..Request::new("a", text) }).unwrap().id
    };
    let first = send(&person(), "go");

    assert_eq!(send(&person(), "go"), first);
    assert_ne!(send(&person(), "other words"), first);
    assert_ne!(send(&client("ci", CallerKind::Service), "go"), first);
    world.advance(millis(world.rules.limits.dedupe_window) + 1);
    assert_ne!(send(&person(), "go"), first);
}

#[test]
fn one_source_makes_one_task_for_each_agent_ever() {
    let world = World::new();
    let origin = Origin {
        source: Some("comment:1".into()),
        ..Origin::client(person(), world.thread(&world.ask("a")))
    };
    let mention = |agent, text| {
        world.admit(Request { door: Door::Forge, ..Request::new(agent, text) }, origin.clone()).unwrap().id
    };
    let first = mention("a", "go");

    world.advance(millis(world.rules.limits.dedupe_window) + 1);
    assert_eq!(mention("a", "go, edited"), first);
    assert_ne!(mention("b", "go"), first);
}

#[test]
fn a_missing_right_is_an_error_for_a_client_and_a_rejected_task_for_a_hop() {
    let world = World::new();
    let only_a = client("ci", CallerKind::Service).with_agents(Some(vec!["a".into()]));
    assert!(matches!(world.send(&only_a, Request::new("b", "go")), Err(Error::Forbidden(_))));
    assert!(matches!(world.send(&only_a, Request::new("nobody", "go")), Err(Error::UnknownAgent(_))));

    let task = world.send(&only_a, Request::new("a", "go")).unwrap();
    world.end_turn(&task, "@b go on", Outcome::Ok);
    let tasks = world.write(|_, tx| Ok(tx.thread_tasks(&task.thread)?)).unwrap();
    assert_eq!(
        tasks.iter().map(|task| task.outcome).collect::<Vec<_>>(),
        [Some(Outcome::Ok), Some(Outcome::Denied)]
    );
}

#[test]
fn a_client_with_one_skill_gets_it_unasked_and_its_hops_stay_read_only() {
    let world = World::new();
    let reviewer = client("ci", CallerKind::Service).with_skills(Some(vec!["review".into()]));
    let fix = Request { skill: Some("fix".into()), ..Request::new("a", "go") };
    assert!(matches!(world.send(&reviewer, fix), Err(Error::Forbidden(_))));
    let task = world.send(&reviewer, Request::new("a", "go")).unwrap();
    assert_eq!((task.terms.skill.as_deref(), task.terms.read_only), (Some("review"), true));

    let review =
        world.send(&person(), Request { skill: Some("review".into()), ..Request::new("a", "go") }).unwrap();
    let hop = world.hand_on(&review, "b");
    assert_eq!((hop.terms.skill, hop.terms.read_only), (None, true));
}

#[test]
fn a_client_may_use_its_own_repositories_and_only_an_admin_a_local_one() {
    let ci = client("ci", CallerKind::Service).with_repos(vec!["Acme/*".into()]);
    let may_use = |caller: &Caller| {
        ["acme/app", "other/app", "/srv/app"]
            .map(|name| rights::require_repo(caller, &Repository::stored(name)).is_ok())
    };
    assert_eq!(may_use(&ci), [true, false, false]);
    assert_eq!(may_use(&person()), [false, false, true]);
}

#[test]
fn a_context_is_continued_by_its_members_while_they_may_use_its_repository() {
    let world = World::new();
    let ci = client("ci", CallerKind::Service).with_repos(vec!["acme/*".into()]);
    let request = || Request { context: Some("release".into()), ..Request::new("a", "go") };
    let send_to = |repo: &str| {
        let place = Place { repository: Some(Repository::stored(repo)), ..Place::default() };
        world.admit(Request { repo: Some(repo.into()), ..request() }, Origin::at(ci.clone(), place))
    };
    let first = send_to("acme/app").unwrap();

    assert_eq!(world.send(&ci, request()).unwrap().thread, first.thread);
    assert!(matches!(send_to("acme/other"), Err(Error::Invalid(_))));
    assert!(matches!(world.send(&ci.clone().with_repos(Vec::new()), request()), Err(Error::Forbidden(_))));
    assert!(matches!(world.send(&client("other", CallerKind::Service), request()), Err(Error::NotFound(_))));
}

#[test]
fn a_full_queue_refuses_clients_and_no_mention_hop_or_answer() {
    let mut world = World::new();
    let (first, asking) = (world.ask("a"), world.ask_back(&world.ask("a")));
    (world.rules.limits.max_queued, world.rules.queue) = (1, Arc::new(Queue(1)));
    let in_thread = |door| {
        world.admit(
            Request { door, ..Request::new("a", "more") },
            Origin::client(person(), world.thread(&first)),
        )
    };

    assert!(matches!(world.send(&person(), Request::new("a", "more")), Err(Error::QueueFull(1))));
    assert!(matches!(in_thread(Door::A2a), Err(Error::QueueFull(1))));
    assert!(matches!(in_thread(Door::Mcp), Err(Error::QueueFull(1))));
    assert_eq!(in_thread(Door::Forge).unwrap().state, State::Submitted);
    assert_eq!(world.hand_on(&first, "b").state, State::Submitted);
    assert_eq!(world.send(&person(), answer_to(&asking, "This one.")).unwrap().state, State::Working);
}

#[test]
fn on_a_shared_ledger_the_queues_of_all_nodes_count() {
    let mut world = World::new();
    (world.rules.limits.max_queued, world.rules.is_shared) = (1, true);
    // This node has not yet learnt that another has launched what it has queued.
    world.rules.queue = Arc::new(Queue(1));
    world.ask("a");
    assert!(matches!(world.send(&person(), Request::new("a", "more")), Err(Error::QueueFull(1))));

    // The subjects of one client share its queue.
    let mut colleague = person();
    colleague.id = "erin".into();
    assert!(matches!(world.send(&colleague, Request::new("a", "more")), Err(Error::QueueFull(1))));
    world.send(&client("other", CallerKind::Service), Request::new("a", "more")).unwrap();
}

#[test]
fn a_question_is_answered_once_and_only_by_those_who_see_it() {
    let world = World::new();
    let task = world.ask_back(&world.ask("a"));
    let send = |caller: &Caller| world.send(caller, answer_to(&task, "This one."));

    assert!(matches!(send(&client("other", CallerKind::Person)), Err(Error::NotFound(_))));
    let answered = send(&person()).unwrap();
    assert_eq!((&answered.id, answered.state), (&task.id, State::Working));
    assert_eq!(answered.next.news.as_deref(), Some("dana answers your question."));
    assert!(!answered.has_unsent_steering());
    assert!(send(&person()).unwrap().has_unsent_steering(), "more words only steer it");
}

#[test]
fn observers_learn_of_each_status_before_what_it_means() {
    let world = World::new();
    let task = world.ask("a");
    world.end_turn(&task, "Done.", Outcome::Ok);
    let last = world.write(|_, tx| Ok(tx.last_event(&task.id)?)).unwrap();
    assert_eq!(
        world.all_changes(&task),
        [
            Change::Admitted,
            Change::State { seq: last - 2 },
            Change::State { seq: last },
            Change::Reply { after: 0, through: last },
            Change::Settled
        ]
    );
}
