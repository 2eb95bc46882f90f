"""The part of GitLab's GraphQL API that tells who edited a text, after app/graphql/types."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache

from graphql import GraphQLSchema, build_schema, graphql_sync

from common.web import Json, Request, Response
from gitlab.model import Item, Lab, Note, Project, User

SCHEMA = """
scalar Time
scalar NoteID
scalar UserID
enum NotesFilterType { ALL_NOTES ONLY_COMMENTS ONLY_ACTIVITY }
type Query { currentUser: UserCore  project(fullPath: ID!): Project  note(id: NoteID!): Note }
type UserCore { id: UserID!  username: String!  name: String! }
type PageInfo { hasNextPage: Boolean!  hasPreviousPage: Boolean!  startCursor: String  endCursor: String }
type Project {
  id: ID!
  fullPath: ID!
  issue(iid: String): Issue
  mergeRequest(iid: String!): MergeRequest
  workItems(iid: String, iids: [String!], PAGING): WorkItemConnection
}
type Issue { ITEM  updatedBy: UserCore }
type MergeRequest { ITEM }
type Note {
  id: NoteID!  body: String!  author: UserCore  system: Boolean!  internal: Boolean
  createdAt: Time!  updatedAt: Time!  lastEditedAt: Time  lastEditedBy: UserCore
}
type NoteConnection { nodes: [Note]  pageInfo: PageInfo! }
type WorkItem { iid: String!  widgets: [WorkItemWidget!] }
type WorkItemConnection { nodes: [WorkItem]  pageInfo: PageInfo! }
interface WorkItemWidget { type: String }
type WorkItemWidgetDescription implements WorkItemWidget {
  type: String  description: String  edited: Boolean!  lastEditedAt: Time  lastEditedBy: UserCore
}
""".replace(
    "ITEM",
    "id: ID!  iid: String!  title: String!  description: String  author: UserCore"
    "  createdAt: Time!  updatedAt: Time!"
    "  notes(filter: NotesFilterType, PAGING): NoteConnection!",
).replace("PAGING", "first: Int, last: Int, after: String, before: String")


@cache
def schema() -> GraphQLSchema:
    return build_schema(SCHEMA)


def stamp(at: datetime | None) -> str | None:
    return at.strftime("%Y-%m-%dT%H:%M:%SZ") if at else None


def user_node(user: User | None) -> Json:
    return user and {"id": f"gid://gitlab/User/{user.id}", "username": user.username, "name": user.person[0]}


def connection(rows: Sequence[Json], show: Callable[[Json], Json], paging: Json) -> Json:
    start, end = int(paging.get("after") or 0), int(paging.get("before") or len(rows) + 1) - 1
    if paging.get("last"):
        start = max(start, end - min(paging["last"], 100))
    end = min(end, start + min(paging.get("first") or 100, 100))
    info = {
        "hasNextPage": end < len(rows),
        "hasPreviousPage": start > 0,
        "startCursor": start + 1,
        "endCursor": end,
    }
    return {"nodes": [show(row) for row in rows[start:end]], "pageInfo": info}


def note_node(note: Note) -> Json:
    return {
        "id": f"gid://gitlab/{note.type or 'Note'}/{note.id}",
        "body": note.body,
        "author": user_node(note.author),
        "system": note.system,
        "internal": note.internal,
        "createdAt": stamp(note.created_at),
        "updatedAt": stamp(note.updated_at),
        # Never null: the model falls back on `updated_at`.
        "lastEditedAt": stamp(note.edited_at or note.updated_at),
        "lastEditedBy": user_node(note.edited_by),
    }


def item_node(item: Item, viewer: User | None) -> Json:
    def notes(_: object, filter: str = "", **paging: Json) -> Json:
        unwanted = {"ONLY_COMMENTS": True, "ONLY_ACTIVITY": False}.get(filter)
        return connection(
            [note for note in item.notes_for(viewer) if note.system is not unwanted], note_node, paging
        )

    description = {
        "__typename": "WorkItemWidgetDescription",
        "type": "DESCRIPTION",
        "description": item.description,
        "edited": item.edited_at is not None,
        "lastEditedAt": stamp(item.edited_at),
        "lastEditedBy": user_node(item.edited_by),
    }
    return {
        "id": f"gid://gitlab/{item.kind}/{item.id}",
        "iid": item.iid,
        "title": item.title,
        "description": item.description,
        "author": user_node(item.author),
        "createdAt": stamp(item.created_at),
        "updatedAt": stamp(item.updated_at),
        "updatedBy": user_node(item.updated_by),
        "notes": notes,
        "widgets": [description],
    }


def project_node(project: Project, viewer: User | None) -> Json:
    def nodes(among: Sequence[Item], iids: list[str]) -> list[Json]:
        return [
            item_node(item, viewer) for item in among if str(item.iid) in iids and item.is_visible(viewer)
        ]

    def work_items(_: object, iid: str = "", iids: Sequence[str] = (), **paging: Json) -> Json:
        return connection(nodes(project.issues, [iid, *iids]), lambda node: node, paging)

    return {
        "id": f"gid://gitlab/Project/{project.id}",
        "fullPath": project.full_path,
        "issue": lambda _, iid: next(iter(nodes(project.issues, [iid])), None),
        "mergeRequest": lambda _, iid: next(iter(nodes(project.merge_requests, [iid])), None),
        "workItems": work_items,
    }


def answer(lab: Lab, request: Request, viewer: User | None) -> Response:
    visible = [project for project in lab.projects if project.is_visible(viewer)]

    def project(_: object, fullPath: str) -> Json:
        """An old path finds nothing."""
        return next(
            (project_node(p, viewer) for p in visible if p.full_path.lower() == fullPath.lower()), None
        )

    def note(_: object, id: str) -> Json:
        items = (item for p in visible for item in (*p.issues, *p.merge_requests) if item.is_visible(viewer))
        notes = (each for item in items for each in item.notes_for(viewer))
        return next((note_node(each) for each in notes if id.endswith(f"Note/{each.id}")), None)

    root = {"currentUser": user_node(viewer), "project": project, "note": note}
    result = graphql_sync(
        schema(), request.json["query"], root, variable_values=request.json.get("variables")
    )
    for error in result.errors or []:
        lab.violation(request, error.message)
    return Response(200, dict(result.formatted))
