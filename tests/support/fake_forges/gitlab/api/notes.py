"""Notes, discussions, draft notes and emoji."""

import secrets
from datetime import timedelta

from common.site import MACHINES
from common.web import Json, Response
from gitlab import hooks, merges, quick_actions, texts
from gitlab.call import PAGES, REQUEST, Call, found, on_items, refusal, routes
from gitlab.model import MAINTAINER, REPORTER, Award, Item, Note, now

# The default of a self-managed GitLab. People are exempt here, since they seed the tests.
NOTES_PER_MINUTE = 300


def check_body(body: str) -> None:
    if not body.strip():
        raise refusal(400, '400 Bad request - Note {:note=>["can\'t be blank"]}')
    if len(body) > 1_000_000:
        raise refusal(400, '400 Bad request - Note {:note=>["is too long (maximum is 1000000 characters)"]}')


def compose(call: Call, body: str, kind: str | None = None) -> Note:
    """A note that is not stored yet."""
    check_body(body)
    internal, level = call.params.get("internal", False), call.project.level(call.user)
    if (call.item.locked and not level) or (internal and level < REPORTER):
        raise refusal(403)
    note = Note(call.user, body, secrets.token_hex(20), kind, internal=internal)
    if given := call.params.get("position"):
        for key in ("base_sha", "start_sha", "head_sha", "position_type"):
            if key not in given:
                raise call.invalid(f"position[{key}] is missing")
        lines = {key: int(given[key]) if given.get(key) else None for key in ("old_line", "new_line")}
        note.type, note.position = (
            "DiffNote",
            {"old_path": None, "new_path": None, "line_range": None} | given | lines,
        )
    return note


def as_reply(call: Call, note: Note, discussion: str) -> Note:
    first = found(next(iter(discussions_of(call).get(discussion, [])), None), "Discussion")
    if first.system:
        raise refusal(400, "400 Bad request - Replies to system notes are not allowed")
    note.discussion, note.position, note.internal = discussion, first.position, first.internal
    note.type = first.type = first.type or "DiscussionNote"
    return note


def publish(call: Call, note: Note) -> list[str]:
    """Stores a note unless it holds only quick actions, and gives the names of those that applied."""
    note.body, commands = texts.extract_commands(note.body)
    if note.body:
        call.item.notes.append(note)
        call.item.touch()
        texts.notify(call.lab, call.user, note.body)
        hooks.note_changed(call.lab, call.item, note, "create")
    return quick_actions.run(call.lab, call.item, call.user, commands)


def only_commands(applied: list[str]) -> Response:
    if not applied:
        raise refusal(400, "400 Bad request - Commands did not apply")
    return Response(202, {"commands_changes": {}, "summary": [f"Applied /{name}." for name in applied]})


def post(call: Call, note: Note) -> Json:
    since = now() - timedelta(minutes=1)
    written = (n for p in call.lab.projects for item in (*p.issues, *p.merge_requests) for n in item.notes)
    recent = sum(n.author is call.user and not n.system and n.created_at > since for n in written)
    if call.user.username in MACHINES and recent >= NOTES_PER_MINUTE:
        raise refusal(429, {"error": "This endpoint has been requested too many times. Try again later."})
    applied = publish(call, note)
    return call.show.note(call.item, note) if note.body else only_commands(applied)


def find_note(call: Call) -> Note:
    return call.pick(call.item.notes_for(call.viewer), "note_id")


def own_note(call: Call) -> Note:
    note = find_note(call)
    if note.system or (note.author is not call.user and call.project.level(call.user) < MAINTAINER):
        raise refusal(403)
    return note


@on_items(
    "GET ITEM/notes",
    takes="sort=asc|desc order_by=created_at|updated_at "
    f"activity_filter=all_notes|only_comments|only_activity {PAGES}",
)
def notes(call: Call) -> Response:
    unwanted = {"only_comments": True, "only_activity": False}.get(call.params.get("activity_filter"))
    rows = [note for note in call.item.notes_for(call.user) if note.system is not unwanted]
    return call.page(call.ordered(rows), lambda note: call.show.note(call.item, note))


@on_items("GET ITEM/notes/{note_id}")
def read(call: Call) -> Json:
    return call.show.note(call.item, find_note(call))


@on_items("POST ITEM/notes", takes="body! internal:bool")
def create(call: Call) -> Json:
    return post(call, compose(call, call.params["body"]))


@on_items("PUT ITEM/notes/{note_id}", takes="body!")
@on_items("PUT ITEM/discussions/{discussion_id}/notes/{note_id}", takes="body!")
def edit(call: Call) -> Json:
    note = own_note(call)
    check_body(call.params["body"])
    body, commands = texts.extract_commands(call.params["body"])
    if not body:
        call.item.notes.remove(note)
    elif body != note.body:
        texts.notify(call.lab, call.user, body, note.body)
        note.body, note.edited_at, note.edited_by = body, now(), call.user
        call.item.touch()
        hooks.note_changed(call.lab, call.item, note, "update")
    applied = quick_actions.run(call.lab, call.item, call.user, commands)
    return call.show.note(call.item, note) if body else only_commands(applied)


@on_items("DELETE ITEM/notes/{note_id}")
@on_items("DELETE ITEM/discussions/{discussion_id}/notes/{note_id}")
def delete(call: Call) -> None:
    call.item.notes.remove(own_note(call))


def discussions_of(call: Call) -> dict[str, list[Note]]:
    grouped: dict[str, list[Note]] = {}
    for note in call.item.notes_for(call.user):
        grouped.setdefault(note.discussion, []).append(note)
    return grouped


def show_discussion(call: Call, thread: list[Note]) -> Json:
    return {
        "id": thread[0].discussion,
        "individual_note": thread[0].type is None,
        "notes": [call.show.note(call.item, note) for note in thread],
    }


@on_items("GET ITEM/discussions", takes=PAGES)
def discussions(call: Call) -> Response:
    return call.page(list(discussions_of(call).values()), lambda thread: show_discussion(call, thread))


@on_items("GET ITEM/discussions/{discussion_id}")
def discussion(call: Call) -> Json:
    return show_discussion(call, found(discussions_of(call).get(call.path["discussion_id"]), "Discussion"))


@on_items("POST ITEM/discussions", takes="body! position:any")
def start_discussion(call: Call) -> Json:
    note = compose(call, call.params["body"], "DiscussionNote")
    if note.position and not merges.is_on_diff(call.merge_request, note.position):
        raise refusal(
            400, '400 Bad request - Note {:line_code=>["can\'t be blank", "must be a valid line code"]}'
        )
    answer = post(call, note)
    return show_discussion(call, [note]) if note.body else answer


@on_items("POST ITEM/discussions/{discussion_id}/notes", takes="body!")
def reply(call: Call) -> Json:
    return post(call, as_reply(call, compose(call, call.params["body"]), call.path["discussion_id"]))


def own_drafts(call: Call) -> list[Note]:
    return [draft for draft in call.merge_request.drafts if draft.author is call.user]


def show_draft(call: Call, draft: Note) -> Json:
    return {
        "id": draft.id,
        "author_id": draft.author.id,
        "merge_request_id": call.item.id,
        "resolve_discussion": False,
        "discussion_id": draft.discussion if draft.discussion in discussions_of(call) else None,
        "note": draft.body,
        "commit_id": None,
        "line_code": None,
        "position": draft.position
        or {"position_type": "text"} | dict.fromkeys(("base_sha", "new_path", "new_line")),
    }


@routes(f"GET {REQUEST}/draft_notes", takes=PAGES)
def drafts(call: Call) -> Json:
    """All at once, whatever page is asked for."""
    return [show_draft(call, draft) for draft in own_drafts(call)]


@routes(f"POST {REQUEST}/draft_notes", takes="note! position:any in_reply_to_discussion_id")
def create_draft(call: Call) -> Json:
    draft = compose(call, call.params["note"], "DiscussionNote")
    if "in_reply_to_discussion_id" in call.params:
        as_reply(call, draft, call.params["in_reply_to_discussion_id"])
    call.merge_request.drafts.append(draft)
    return show_draft(call, draft)


@routes(f"DELETE {REQUEST}/draft_notes/{{draft_note_id}}")
def delete_draft(call: Call) -> None:
    call.merge_request.drafts.remove(call.pick(own_drafts(call), "draft_note_id"))


def publish_draft(call: Call, draft: Note) -> None:
    """One whose position is not on the diff is lost without a word."""
    call.merge_request.drafts.remove(draft)
    if not draft.position or merges.is_on_diff(call.merge_request, draft.position):
        publish(call, Note(draft.author, draft.body, draft.discussion, draft.type, position=draft.position))


@routes(f"PUT {REQUEST}/draft_notes/{{draft_note_id}}/publish")
def publish_one(call: Call) -> None:
    publish_draft(call, call.pick(own_drafts(call), "draft_note_id"))


@routes(
    f"POST {REQUEST}/draft_notes/bulk_publish",
    takes="note internal:bool reviewer_state=requested_changes|reviewed",
)
def publish_all(call: Call) -> None:
    for draft in own_drafts(call):
        publish_draft(call, draft)
    if call.params.get("note"):
        publish(call, compose(call, call.params["note"]))
    if "reviewer_state" in call.params:
        merges.set_review_state(call.lab, call.merge_request, call.user, call.params["reviewer_state"])


def awardable(call: Call) -> Item | Note:
    return find_note(call) if "note_id" in call.path else call.item


@on_items("GET ITEM/award_emoji", takes=PAGES)
@on_items("GET ITEM/notes/{note_id}/award_emoji", takes=PAGES)
def awards(call: Call) -> Response:
    on = awardable(call)
    return call.page(on.awards, lambda award: call.show.award(on, award))


@on_items("POST ITEM/award_emoji", takes="name!")
@on_items("POST ITEM/notes/{note_id}/award_emoji", takes="name!")
def award(call: Call) -> Json:
    on = awardable(call)
    name = {"+1": "thumbsup", "-1": "thumbsdown"}.get(call.params["name"], call.params["name"])
    if any(each.name == name and each.user is call.user for each in on.awards):
        raise refusal(404, "404 Award Emoji Name has already been taken Not Found")
    on.awards.append(Award(name, call.user))
    if isinstance(on, Note):
        on.awarded_at = now()
    return call.show.award(on, on.awards[-1])


@on_items("DELETE ITEM/award_emoji/{award_id}")
@on_items("DELETE ITEM/notes/{note_id}/award_emoji/{award_id}")
def delete_award(call: Call) -> None:
    given = call.pick(awardable(call).awards, "award_id")
    if given.user is not call.user:
        raise refusal(401)
    awardable(call).awards.remove(given)
