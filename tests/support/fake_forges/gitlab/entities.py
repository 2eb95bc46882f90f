"""The JSON of the REST API, after lib/api/entities."""

from datetime import datetime

from common.web import Json
from gitlab.model import (
    Award,
    Event,
    Hook,
    Item,
    Job,
    Lab,
    Label,
    MergeRequest,
    Namespace,
    Note,
    Pipeline,
    Project,
    User,
    Version,
)


def stamp(at: datetime | None) -> str | None:
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z") if at else None


class Entities:
    """Things as `viewer` sees them."""

    def __init__(self, lab: Lab, viewer: User | None) -> None:
        self.origin, self.viewer = lab.origin, viewer

    def url(self, project: Project, *page: object) -> str:
        return "/".join([self.origin, project.full_path, *(["-", *map(str, page)] if page else [])])

    def item_url(self, item: Item) -> str:
        return self.url(item.project, item.route, item.iid)

    def user(self, user: User | None) -> Json:
        return user and {
            "id": user.id,
            "username": user.username,
            "public_email": None,
            "name": user.person[0],
            "state": "active",
            "locked": False,
            "avatar_url": None,
            "web_url": f"{self.origin}/{user.username}",
        }

    def member(self, user: User, level: int) -> Json:
        return self.user(user) | {
            "access_level": level,
            "created_at": stamp(user.created_at),
            "expires_at": None,
        }

    def namespace(self, space: Namespace) -> Json:
        return {
            "id": space.id,
            "name": space.path.title(),
            "path": space.path,
            "kind": "user" if space.user else "group",
            "full_path": space.full_path,
            "parent_id": space.parent and space.parent.id,
            "avatar_url": None,
            "web_url": f"{self.origin}/{'' if space.user else 'groups/'}{space.full_path}",
        }

    def group(self, group: Namespace) -> Json:
        shared = {key: value for key, value in self.namespace(group).items() if key != "kind"}
        return shared | {
            "full_name": group.full_path.title().replace("/", " / "),
            "description": "",
            "visibility": "public",
            "created_at": stamp(group.created_at),
        }

    def simple_project(self, project: Project) -> Json:
        return {
            **{key: project.settings[key] for key in ("name", "path", "description", "default_branch")},
            "id": project.id,
            "name_with_namespace": f"{project.namespace.path.title()} / {project.settings['name']}",
            "path_with_namespace": project.full_path,
            "created_at": stamp(project.created_at),
            "last_activity_at": stamp(project.created_at),
            "topics": [],
            "ssh_url_to_repo": f"git@localhost:{project.full_path}.git",
            "http_url_to_repo": f"{self.url(project)}.git",
            "web_url": self.url(project),
            "avatar_url": None,
            "namespace": self.namespace(project.namespace),
        }

    def project(self, project: Project, with_access: bool = False) -> Json:
        shown = self.simple_project(project)
        if self.viewer is None:
            return shown
        shown |= project.settings | {"empty_repo": not project.git.refs()}
        for feature in ("issues", "merge_requests"):
            shown[f"{feature}_enabled"] = project.settings[f"{feature}_access_level"] != "disabled"
        if project.namespace.user:
            shown["owner"] = self.user(project.namespace.user)
        if project.forked_from:
            shown["forked_from_project"] = self.simple_project(project.forked_from)
        if with_access:
            own = project.level(self.viewer) if project.namespace.user else project.members.get(self.viewer)
            group = None if project.namespace.user else project.namespace.all_members().get(self.viewer)
            shown["permissions"] = {
                name: {"access_level": level, "notification_level": 3} if level else None
                for name, level in (("project_access", own), ("group_access", group))
            }
        return shown

    def commit(self, project: Project, sha: str) -> Json:
        shown = project.git.run("show", "-s", "--format=%P%n%an%n%ae%n%aI%n%cn%n%ce%n%cI%n%B", sha)
        parents, *people, message = shown.split("\n", 7)
        keys = "author_name author_email authored_date committer_name committer_email committed_date"
        return {
            "id": sha,
            "short_id": sha[:8],
            "created_at": people[-1],
            "parent_ids": parents.split(),
            "title": message.partition("\n")[0],
            "message": message,
            **dict(zip(keys.split(), people, strict=True)),
            "web_url": self.url(project, "commit", sha),
        }

    def branch(self, project: Project, name: str, sha: str) -> Json:
        is_default = name == project.default_branch
        return {
            "name": name,
            "commit": self.commit(project, sha),
            "merged": False,
            "protected": is_default,
            "developers_can_push": False,
            "developers_can_merge": is_default,
            "can_push": project.may_push(self.viewer, name),
            "default": is_default,
            "web_url": self.url(project, "tree", name),
        }

    def label(self, label: Label) -> Json:
        return {
            "id": label.id,
            "name": label.name,
            "description": label.description,
            "text_color": "#FFFFFF",
            "color": label.color,
        }

    def item(self, item: Item, in_full: bool = True) -> Json:
        """Lists leave out some of a merge request."""
        reference = f"{item.sign}{item.iid}"
        closed = item.ended if item.state == "closed" else None
        shown = {
            "id": item.id,
            "iid": item.iid,
            "project_id": item.project.id,
            "title": item.title,
            "description": item.description,
            "state": item.state,
            "created_at": stamp(item.created_at),
            "updated_at": stamp(item.updated_at),
            "closed_at": closed and stamp(closed.created_at),
            "closed_by": closed and self.user(closed.user),
            "labels": sorted(label.name for label in item.labels),
            "milestone": None,
            "author": self.user(item.author),
            "assignees": [self.user(user) for user in item.assignees],
            "assignee": self.user(next(iter(item.assignees), None)),
            "user_notes_count": sum(not note.system for note in item.notes),
            "upvotes": sum(award.name == "thumbsup" for award in item.awards),
            "downvotes": sum(award.name == "thumbsdown" for award in item.awards),
            "discussion_locked": item.locked or None,
            "web_url": self.item_url(item),
            "references": {
                "short": reference,
                "relative": reference,
                "full": item.project.full_path + reference,
            },
            "imported": False,
        }
        if isinstance(item, MergeRequest):
            return shown | self.merge_request(item, in_full)
        return shown | {"type": "ISSUE", "issue_type": "issue", "confidential": item.confidential}

    def merge_request(self, request: MergeRequest, in_full: bool) -> Json:
        merged, status = request.ended if request.state == "merged" else None, request.merge_status()
        shown = {
            "merged_by": merged and self.user(merged.user),
            "merge_user": merged and self.user(merged.user),
            "merged_at": merged and stamp(merged.created_at),
            "source_branch": request.source_branch,
            "target_branch": request.target_branch,
            "source_project_id": request.source.id,
            "target_project_id": request.project.id,
            "reviewers": [self.user(user) for user in request.reviewers],
            "draft": request.is_draft,
            "work_in_progress": request.is_draft,
            "merge_when_pipeline_succeeds": False,
            "merge_status": "cannot_be_merged" if status == "conflict" else "can_be_merged",
            "detailed_merge_status": status,
            "has_conflicts": status == "conflict",
            "blocking_discussions_resolved": True,
            "sha": request.head,
            "merge_commit_sha": request.merge_commit,
            "squash_commit_sha": request.squash_commit,
            "squash": request.squash,
            "force_remove_source_branch": request.remove_source_branch,
            "prepared_at": stamp(request.created_at),
        }
        if in_full:
            pipeline = request.head_pipeline()
            home = request.project if pipeline in request.project.pipelines else request.source
            shown |= {
                "diff_refs": self.diff_refs(request.versions[-1]),
                "pipeline": pipeline and self.pipeline(home, pipeline),
                "head_pipeline": pipeline and self.pipeline(home, pipeline, in_full=True),
                "merge_error": None,
                "user": {"can_merge": request.may_merge(self.viewer)},
            }
        return shown

    def diff_refs(self, version: Version) -> Json:
        return {"base_sha": version.base, "head_sha": version.head, "start_sha": version.start}

    def note(self, item: Item, note: Note) -> Json:
        shown = {
            "id": note.id,
            "type": note.type,
            "body": note.body,
            "author": self.user(note.author),
            "created_at": stamp(note.created_at),
            "updated_at": stamp(note.updated_at),
            "system": note.system,
            "noteable_id": item.id,
            "noteable_type": item.kind,
            "noteable_iid": item.iid,
            "project_id": item.project.id,
            "resolvable": note.type is not None,
            "confidential": note.internal,
            "internal": note.internal,
            "imported": False,
            "imported_from": "none",
            "commands_changes": {},
        }
        if note.type:
            shown |= {"resolved": False, "resolved_by": None, "resolved_at": None}
        return shown | ({"position": note.position, "commit_id": None} if note.position else {})

    def event(self, item: Item, event: Event) -> Json:
        shown = {
            "id": event.id,
            "user": self.user(event.user),
            "created_at": stamp(event.created_at),
            "resource_type": item.kind,
            "resource_id": item.id,
        }
        if event.label:
            return shown | {"label": self.label(event.label), "action": event.what}
        return shown | {
            "state": event.what,
            "source_commit": event.source if isinstance(event.source, str) else None,
            "source_merge_request_id": event.source.id if isinstance(event.source, MergeRequest) else None,
        }

    def award(self, on: Item | Note, award: Award) -> Json:
        return {
            "id": award.id,
            "name": award.name,
            "user": self.user(award.user),
            "created_at": stamp(award.created_at),
            "updated_at": stamp(award.created_at),
            "awardable_id": on.id,
            "awardable_type": on.kind if isinstance(on, Item) else "Note",
        }

    def pipeline(self, project: Project, pipeline: Pipeline, in_full: bool = False) -> Json:
        return {
            "id": pipeline.id,
            "iid": pipeline.iid,
            "project_id": project.id,
            "sha": pipeline.sha,
            "ref": pipeline.ref,
            "status": pipeline.status,
            "source": pipeline.source,
            "created_at": stamp(pipeline.created_at),
            "updated_at": stamp(max(job.finished_at or job.created_at for job in pipeline.jobs)),
            "web_url": self.url(project, "pipelines", pipeline.id),
        } | ({"tag": False, "yaml_errors": None, "user": self.user(pipeline.user)} if in_full else {})

    def any_job(self, pipeline: Pipeline, job: Job) -> Json:
        return {
            "id": job.id,
            "name": job.name,
            "status": job.status,
            "ref": pipeline.ref,
            "allow_failure": job.allow_failure,
            "created_at": stamp(job.created_at),
            "started_at": stamp(job.created_at),
            "finished_at": stamp(job.finished_at),
            "coverage": None,
        }

    def status(self, pipeline: Pipeline, job: Job) -> Json:
        return self.any_job(pipeline, job) | {
            "sha": pipeline.sha,
            "target_url": job.target_url,
            "description": job.description,
            "pipeline_id": pipeline.id,
            "author": self.user(job.user),
        }

    def job(self, project: Project, pipeline: Pipeline, job: Job) -> Json:
        shown = self.any_job(pipeline, job) | {
            "stage": "test",
            "tag": False,
            "user": self.user(job.user),
            "commit": self.commit(project, pipeline.sha),
            "pipeline": self.pipeline(project, pipeline),
            "web_url": self.url(project, "jobs", job.id),
        }
        if job.child:
            return shown | {"downstream_pipeline": self.pipeline(project, job.child)}
        return shown | ({"failure_reason": "script_failure"} if job.status == "failed" else {})

    def hook(self, project: Project, hook: Hook) -> Json:
        secrets = ("token", "signing_token")
        return {
            "id": hook.id,
            "project_id": project.id,
            "created_at": stamp(hook.created_at),
            "alert_status": "executable",
            "disabled_until": None,
            **{key: value for key, value in hook.settings.items() if key not in secrets},
            **{f"{key}_present": bool(hook.settings.get(key)) for key in secrets},
        }
