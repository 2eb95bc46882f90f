"""Changes to issues and merge requests, with the system notes, events and webhooks that they cause."""

import secrets
from collections.abc import Iterable

from common.web import Json
from gitlab import hooks, texts
from gitlab.model import Event, Item, Lab, Label, MergeRequest, Note, Project, User, now


def system_note(item: Item, user: User, body: str) -> None:
    item.notes.append(Note(user, body, secrets.token_hex(20), system=True))
    item.touch()


def set_state(lab: Lab, item: Item, user: User, state: str, source: str | MergeRequest | None = None) -> None:
    if item.state in (state, "merged"):
        return
    before = hooks.watched(item)
    event = Event(user, "reopened" if state == "opened" else state, source=source)
    item.events.append(event)
    item.state, item.updated_at, item.ended = state, now(), None if state == "opened" else event
    action = {"opened": "reopen", "closed": "close", "merged": "merge"}[state]
    hooks.item_changed(lab, item, user, action, before)


def find_label(project: Project, name: str) -> Label:
    """Makes it if there is none, as the API does."""
    if not any(label.name == name for label in project.labels):
        project.labels.append(Label(name))
    return next(label for label in project.labels if label.name == name)


def listed(users: Iterable[User]) -> str:
    *rest, last = [f"@{user.username}" for user in users]
    return f"{', '.join(rest)}{',' * (len(rest) > 1)} and {last}" if rest else last


def note_people(item: Item, user: User, old: list[User], new: list[User], added: str, removed: str) -> None:
    groups = ((added, [u for u in new if u not in old]), (removed, [u for u in old if u not in new]))
    if parts := [f"{words} {listed(users)}" for words, users in groups if users]:
        system_note(item, user, " and ".join(parts))


def triage(lab: Lab, item: Item, user: User, fields: Json) -> None:
    """Sets labels and people. What the user may not set is dropped without a word."""
    if not item.may_triage(user):
        return
    names = fields.get("labels", [label.name for label in item.labels]) + fields.get("add_labels", [])
    names = [name for name in dict.fromkeys(names) if name not in fields.get("remove_labels", [])]
    labels = [find_label(item.project, name) for name in names]
    item.events += [Event(user, "add", label) for label in labels if label not in item.labels]
    item.events += [Event(user, "remove", label) for label in item.labels if label not in labels]
    item.labels = labels

    def people(ids: list[int]) -> list[User]:
        return [
            found for found in map(lab.user, dict.fromkeys(ids)) if found and item.project.is_visible(found)
        ]

    if "assignee_ids" in fields or "assignee_id" in fields:
        assignees = people(fields.get("assignee_ids", [fields.get("assignee_id")]))
        note_people(item, user, item.assignees, assignees, "assigned to", "unassigned")
        item.assignees = assignees
    if "reviewer_ids" in fields and isinstance(item, MergeRequest):
        old, new = list(item.reviewers), people(fields["reviewer_ids"])
        note_people(item, user, old, new, "requested review from", "removed review request for")
        item.reviewers = {each: item.reviewers.get(each, "unreviewed") for each in new}


def update(lab: Lab, item: Item, user: User, fields: Json) -> None:
    before = hooks.watched(item)
    title, description = fields.get("title", item.title).strip(), fields.get("description", item.description)
    triage(lab, item, user, fields)
    if title != item.title:
        texts.notify(lab, user, title, item.title)
        old, item.title = item.title, title
        if isinstance(item, MergeRequest) and item.is_draft != before["draft"]:
            system_note(
                item, user, f"marked this merge request as **{'draft' if item.is_draft else 'ready'}**"
            )
        else:
            system_note(item, user, f"changed title from **{old}** to **{title}**")
    if (description or "") != (item.description or ""):
        texts.notify(lab, user, description, item.description)
        item.description, item.edited_at, item.edited_by = description, now(), user
        system_note(item, user, "changed the description")
    if item.may_triage(user):
        item.confidential = fields.get("confidential", item.confidential)
        item.locked = fields.get("discussion_locked", item.locked)

    changed = {key for key, value in hooks.watched(item).items() if value != before[key]}
    if changed:
        # Labels and people are in other tables, so alone they only touch the item.
        if changed - {"labels", "assignees", "reviewers"} or item.updated_by is not user:
            item.updated_at, item.updated_by = now(), user
        item.touch()
        hooks.item_changed(lab, item, user, "update", before)
    if event := fields.get("state_event"):
        set_state(lab, item, user, "closed" if event == "close" else "opened")


def close_issues(lab: Lab, project: Project, user: User, text: str, source: str | MergeRequest) -> None:
    if project.settings["autoclose_referenced_issues"]:
        for issue in texts.closed_by(lab, project, text):
            if issue.may_update(user):
                set_state(lab, issue, user, "closed", source)
