"""Carries out the quick actions of a text, as far as its writer may."""

import re

from common.web import Json
from gitlab import items, merges
from gitlab.model import DRAFT, Award, Item, Lab, MergeRequest, User


def run(lab: Lab, item: Item, user: User, commands: list[tuple[str, str]]) -> list[str]:
    """The names of those that applied."""
    return [name for name, argument in commands if run_one(lab, item, user, name, argument)]


def run_one(lab: Lab, item: Item, user: User, name: str, argument: str) -> bool:
    if name in ("award", "react"):
        item.awards.append(Award(argument.strip(":"), user))
    elif name in ("cc", "todo", "done", "subscribe", "unsubscribe"):
        pass
    elif isinstance(item, MergeRequest) and name == "merge":
        if not item.may_merge(user) or item.merge_status() != "mergeable":
            return False
        merges.merge(lab, item, user, {})
    elif isinstance(item, MergeRequest) and name in ("approve", "unapprove"):
        if not (merges.may_approve(item, user) if name == "approve" else user in item.approvals):
            return False
        merges.set_approval(lab, item, user, name == "approve")
    elif isinstance(item, MergeRequest) and name == "submit_review":
        if argument == "approve":
            return run_one(lab, item, user, "approve", "")
        merges.set_review_state(lab, item, user, argument if argument == "requested_changes" else "reviewed")
    elif fields := as_update(lab, item, user, name, argument):
        items.update(lab, item, user, fields)
    else:
        return False
    return True


def as_update(lab: Lab, item: Item, user: User, name: str, argument: str) -> Json:
    named = [user if word == "me" else lab.user(word.lstrip("@")) for word in re.split(r"[\s,]+", argument)]
    people = [each.id for each in named if each]
    words = [quoted or bare for quoted, bare in re.findall(r'~?(?:"([^"]+)"|([^\s,]+))', argument)]
    labels = [label.name for label in item.project.labels if label.name in words]
    assignees = [each.id for each in item.assignees]
    updates: dict[str, Json] = {}
    if item.may_update(user):
        updates |= {
            "close": item.state == "opened" and {"state_event": "close"},
            "reopen": item.state == "closed" and {"state_event": "reopen"},
            "title": argument and {"title": argument},
        }
    if item.may_triage(user):
        updates |= {
            **dict.fromkeys(("label", "labels"), labels and {"add_labels": labels}),
            **dict.fromkeys(
                ("unlabel", "remove_label"), {"remove_labels": labels} if argument else {"labels": []}
            ),
            "relabel": labels and {"labels": labels},
            "assign": people and {"assignee_ids": assignees + people},
            "reassign": people and {"assignee_ids": people},
            "unassign": {"assignee_ids": [each for each in assignees if people and each not in people]},
            "lock": {"discussion_locked": True},
            "unlock": {"discussion_locked": False},
            "confidential": not isinstance(item, MergeRequest) and {"confidential": True},
        }
    if isinstance(item, MergeRequest) and item.may_update(user):
        reviewers = people and {"reviewer_ids": [each.id for each in item.reviewers] + people}
        updates |= {
            **dict.fromkeys(("assign_reviewer", "reviewer", "request_review"), reviewers),
            "draft": not item.is_draft and {"title": f"Draft: {item.title}"},
            "ready": item.is_draft and {"title": DRAFT.sub("", item.title, count=1)},
        }
    return updates.get(name)
