"""Webhook deliveries, after lib/gitlab/data_builder and lib/gitlab/hook_data."""

import base64
import hmac
import json
import time
import uuid
from datetime import datetime

from common.git import ZERO
from common.web import Json
from gitlab.entities import Entities
from gitlab.model import VERSION, Item, Job, Lab, Label, MergeRequest, Note, Pipeline, Project, User


def stamp(at: datetime | None) -> str | None:
    """Not the API's form. The documentation shows this one, and for issues ISO 8601 in whole seconds."""
    return at.strftime("%Y-%m-%d %H:%M:%S UTC") if at else None


def deliver(lab: Lab, project: Project, switch: str, event: str, payload: Json) -> None:
    body = json.dumps(payload).encode()
    for hook in project.hooks:
        if not hook.settings[switch]:
            continue
        key, sent = str(uuid.uuid4()), str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"GitLab/{VERSION}",
            "X-Gitlab-Event": event,
            "X-Gitlab-Instance": lab.origin,
            "X-Gitlab-Webhook-UUID": str(uuid.uuid4()),
            "X-Gitlab-Event-UUID": str(uuid.uuid4()),
            "Idempotency-Key": key,
            "webhook-id": key,
            "webhook-timestamp": sent,
        }
        if token := hook.settings.get("token"):
            headers["X-Gitlab-Token"] = token
        if token := hook.settings.get("signing_token"):
            secret = base64.b64decode(token.removeprefix("whsec_"))
            signature = hmac.digest(secret, f"{key}.{sent}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        lab.sender.send(hook.settings["url"], headers, body)


def user_data(user: User) -> Json:
    return {
        "id": user.id,
        "name": user.person[0],
        "username": user.username,
        "avatar_url": None,
        "email": "[REDACTED]",
    }


def label_data(project: Project, label: Label) -> Json:
    return {
        "id": label.id,
        "title": label.name,
        "color": label.color,
        "project_id": project.id,
        "description": label.description,
        "type": "ProjectLabel",
        "group_id": None,
    }


def project_data(lab: Lab, project: Project) -> Json:
    url = Entities(lab, None).url(project)
    return {
        "id": project.id,
        "name": project.settings["name"],
        "description": project.settings["description"],
        "web_url": url,
        "avatar_url": None,
        "git_ssh_url": f"git@localhost:{project.full_path}.git",
        "git_http_url": f"{url}.git",
        # A name for display, and no path.
        "namespace": project.namespace.path.title(),
        "visibility_level": {"private": 0, "internal": 10, "public": 20}[project.settings["visibility"]],
        "path_with_namespace": project.full_path,
        "default_branch": project.default_branch,
    }


def commit_data(lab: Lab, project: Project, sha: str) -> Json:
    commit = Entities(lab, None).commit(project, sha)
    return {
        **{key: commit[key] for key in ("id", "message", "title")},
        "timestamp": commit["committed_date"],
        "url": commit["web_url"],
        "author": {"name": commit["author_name"], "email": commit["author_email"]},
    }


def item_data(lab: Lab, item: Item) -> Json:
    data = {
        "id": item.id,
        "iid": item.iid,
        "title": item.title,
        "description": item.description,
        "author_id": item.author.id,
        "assignee_ids": [user.id for user in item.assignees],
        "assignee_id": next((user.id for user in item.assignees), None),
        "created_at": stamp(item.created_at),
        "updated_at": stamp(item.updated_at),
        "updated_by_id": item.updated_by and item.updated_by.id,
        "last_edited_at": stamp(item.edited_at),
        "last_edited_by_id": item.edited_by and item.edited_by.id,
        "state": item.state,
        "state_id": {"opened": 1, "closed": 2, "merged": 3}[item.state],
        "labels": [label_data(item.project, label) for label in item.labels],
        "url": Entities(lab, None).item_url(item),
    }
    if not isinstance(item, MergeRequest):
        return data | {
            "project_id": item.project.id,
            "confidential": item.confidential,
            "discussion_locked": item.locked or None,
            "closed_at": item.ended and stamp(item.ended.created_at),
            "type": "Issue",
        }
    return data | {
        "source_branch": item.source_branch,
        "target_branch": item.target_branch,
        "source_project_id": item.source.id,
        "target_project_id": item.project.id,
        "source": project_data(lab, item.source),
        "target": project_data(lab, item.project),
        "last_commit": commit_data(lab, item.project, item.head),
        "reviewer_ids": [user.id for user in item.reviewers],
        "draft": item.is_draft,
        "work_in_progress": item.is_draft,
        "merge_commit_sha": item.merge_commit,
        "detailed_merge_status": item.merge_status(),
    }


def watched(item: Item) -> Json:
    """What a delivery's `changes` can name."""
    reviewers = item.reviewers if isinstance(item, MergeRequest) else {}
    return {
        "title": item.title,
        "description": item.description,
        "state_id": {"opened": 1, "closed": 2, "merged": 3}[item.state],
        "confidential": item.confidential,
        "discussion_locked": item.locked,
        "draft": isinstance(item, MergeRequest) and item.is_draft,
        "updated_at": stamp(item.updated_at),
        "last_edited_at": stamp(item.edited_at),
        "labels": [label_data(item.project, label) for label in item.labels],
        "assignees": [user_data(user) for user in item.assignees],
        "reviewers": [user_data(user) | {"state": state} for user, state in reviewers.items()],
    }


def item_changed(lab: Lab, item: Item, user: User, action: str, before: Json = None, **more: str) -> None:
    if not item.project.hooks:
        return
    after, attributes = watched(item), item_data(lab, item) | {"action": action, **more}
    if isinstance(item, MergeRequest):
        kind, switch, event = "merge_request", "merge_requests_events", "Merge Request Hook"
    else:
        kind, switch, event = "issue", "issues_events", "Issue Hook"
        for key in ("created_at", "updated_at"):
            attributes[key] = attributes[key].replace(" UTC", "Z").replace(" ", "T")
    if item.confidential:
        switch, event = "confidential_issues_events", "Confidential Issue Hook"
    payload = {
        "object_kind": kind,
        "event_type": "confidential_issue" if item.confidential else kind,
        "user": user_data(user),
        "project": project_data(lab, item.project),
        "object_attributes": attributes,
        "labels": after["labels"],
        "changes": {
            key: {"previous": old, "current": after[key]}
            for key, old in (before or {}).items()
            if old != after[key]
        },
        **{key: after[key] for key in ("assignees", "reviewers") if after[key]},
    }
    deliver(lab, item.project, switch, event, payload)


def note_changed(lab: Lab, item: Item, note: Note, action: str) -> None:
    """Even of an edit, `user` is the author. Nothing is sent when a note is deleted."""
    if not item.project.hooks:
        return
    is_hidden = note.internal or item.confidential
    payload = {
        "object_kind": "note",
        "event_type": "confidential_note" if is_hidden else "note",
        "user": user_data(note.author),
        "project_id": item.project.id,
        "project": project_data(lab, item.project),
        "object_attributes": {
            "id": note.id,
            "note": note.body,
            "description": note.body,
            "noteable_type": item.kind,
            "noteable_id": item.id,
            "author_id": note.author.id,
            "project_id": item.project.id,
            "created_at": stamp(note.created_at),
            "updated_at": stamp(note.updated_at),
            "updated_by_id": note.edited_by and note.edited_by.id,
            "discussion_id": note.discussion,
            "type": note.type,
            "system": False,
            "internal": note.internal,
            "position": note.position,
            "original_position": note.position,
            "commit_id": None,
            "action": action,
            "url": f"{Entities(lab, None).item_url(item)}#note_{note.id}",
        },
        "merge_request" if isinstance(item, MergeRequest) else "issue": item_data(lab, item),
    }
    if is_hidden:
        deliver(lab, item.project, "confidential_note_events", "Confidential Note Hook", payload)
    else:
        deliver(lab, item.project, "note_events", "Note Hook", payload)


def pushed(lab: Lab, project: Project, user: User, ref: str, old: str, new: str, commits: list[str]) -> None:
    if not project.hooks:
        return
    kind = "push" if ref.startswith("refs/heads/") else "tag_push"
    payload = {
        "object_kind": kind,
        "event_name": kind,
        "before": old,
        "after": new,
        "ref": ref,
        "ref_protected": ref == f"refs/heads/{project.default_branch}",
        "checkout_sha": None if new == ZERO else new,
        "user_id": user.id,
        "user_name": user.person[0],
        "user_username": user.username,
        "project_id": project.id,
        "project": project_data(lab, project),
        "commits": [commit_data(lab, project, sha) for sha in commits[-20:]],
        "total_commits_count": len(commits),
    }
    deliver(lab, project, f"{kind}_events", f"{kind.replace('_', ' ').title()} Hook", payload)


def job_data(job: Job) -> Json:
    return {
        "id": job.id,
        "stage": "test",
        "name": job.name,
        "status": job.status,
        "created_at": stamp(job.created_at),
        "finished_at": stamp(job.finished_at),
        "allow_failure": job.allow_failure,
        "failure_reason": "script_failure" if job.status == "failed" else None,
    }


def job_changed(lab: Lab, project: Project, pipeline: Pipeline, job: Job) -> None:
    payload = {
        "object_kind": "build",
        "ref": pipeline.ref,
        "tag": False,
        "sha": pipeline.sha,
        **{f"build_{key}": value for key, value in job_data(job).items()},
        "retries_count": sum(other.retried and other.name == job.name for other in pipeline.jobs),
        "pipeline_id": pipeline.id,
        "project_id": project.id,
        "user": user_data(job.user),
        # Its `id` is the pipeline's.
        "commit": {"id": pipeline.id, "sha": pipeline.sha, "status": pipeline.status},
        "project": project_data(lab, project),
    }
    deliver(lab, project, "job_events", "Job Hook", payload)


def pipeline_changed(lab: Lab, project: Project, pipeline: Pipeline) -> None:
    if not project.hooks:
        return
    request = next(
        (r for r in project.merge_requests if pipeline.ref == f"refs/merge-requests/{r.iid}/head"), None
    )
    keys = ["id", "iid", "title", "state", "url"]
    keys += ["source_branch", "source_project_id", "target_branch", "target_project_id"]
    payload = {
        "object_kind": "pipeline",
        "object_attributes": {
            "id": pipeline.id,
            "iid": pipeline.iid,
            "name": None,
            "ref": request.source_branch if request else pipeline.ref,
            "tag": False,
            "sha": pipeline.sha,
            "source": pipeline.source,
            "status": pipeline.status,
            "created_at": stamp(pipeline.created_at),
            "url": Entities(lab, None).url(project, "pipelines", pipeline.id),
        },
        "merge_request": request
        and {key: value for key, value in item_data(lab, request).items() if key in keys},
        "user": user_data(pipeline.user),
        "project": project_data(lab, project),
        "commit": commit_data(lab, project, pipeline.sha),
        "builds": [job_data(job) for job in pipeline.jobs if job.kind == "build" and not job.retried],
    }
    deliver(lab, project, "pipeline_events", "Pipeline Hook", payload)
