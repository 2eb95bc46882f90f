"""What GitLab reads out of a text: quick actions, mentions, and the issues that it closes."""

import re

from common.markdown import mentions
from common.site import MACHINES
from gitlab.model import Item, Lab, Project, User

# All are taken out of a text, although quick_actions.py carries out only some.
COMMANDS = re.compile(
    r"/(add_child|add_contacts|add_email|approve|assign|assign_reviewer|award|blocked_by|blocks|cc|checkin_reminder"
    r"|clear_health_status|clear_weight|clone|close|confidential|convert_to_ticket|copy_metadata"
    r"|create_merge_request|done|draft|due|duplicate|epic|estimate|estimate_time|health_status|iteration|label|labels"
    r"|link|lock|merge|milestone|move|page|promote|promote_to|promote_to_incident|publish|react|ready|reassign"
    r"|reassign_reviewer|rebase|relabel|relate|remove_child|remove_due_date|remove_estimate|remove_iteration"
    r"|remove_label|remove_milestone|remove_parent|remove_reviewer|remove_time_spent|reopen|request_review|reviewer"
    r"|run_pipeline|set_parent|severity|shrug|spend|spend_time|spent|status|submit_review|subscribe|tableflip"
    r"|target_branch|timeline|title|todo|type|unapprove|unassign|unassign_reviewer|unlabel|unlink|unlock|unsubscribe"
    r"|weight|zoom)(?: (.*)|\s*)",
    re.IGNORECASE,
)
NAME = r"(?:[\w.][\w.-]*[\w-]|\w)"
MENTION = re.compile(rf"(?<!\w)@({NAME}(?:/{NAME})*)", re.ASCII)
ISSUE = re.compile(r"([\w./-]*)(?:#|GL-)(\d+)|https?://[^/\s]+/(\S+?)(?:/-)?/(?:issues|work_items)/(\d+)")
CLOSING = re.compile(
    r"\b(?:[Cc]los(?:e[sd]?|ing)|[Ff]ix(?:e[sd]|ing)?|[Rr]esolv(?:e[sd]?|ing)|[Ii]mplement(?:s|ed|ing)?):? +"
    rf"(?:(?:issues? +)?(?:{ISSUE.pattern})(?: *,? +and +| *,? *)?)+",
    re.IGNORECASE,
)


def extract_commands(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text as it is stored, and its quick actions: lines of top-level paragraphs, outside inline code."""
    lines = text.replace("\r", "").split("\n")
    commands: dict[int, tuple[str, str]] = {}
    if any(map(COMMANDS.fullmatch, lines)):
        from markdown_it import MarkdownIt

        for token in MarkdownIt("commonmark").enable("table").parse("\n".join(lines)):
            if token.type != "paragraph_open" or token.level or not token.map:
                continue
            first, end = token.map
            paragraph = re.sub(
                r"`[^`]+`", lambda code: code[0].replace("\n/", "\n "), "\n".join(lines[first:end])
            )
            for number, line in enumerate(paragraph.split("\n"), first):
                if found := COMMANDS.fullmatch(line):
                    commands[number] = found[1].lower(), (found[2] or "").strip()
    kept = "\n".join(line for number, line in enumerate(lines) if number not in commands)
    return kept.rstrip(), list(commands.values())


def notify(lab: Lab, author: User, text: str | None, before: str | None = None) -> None:
    """Counts the mentions that are new in a text."""
    if author.username in MACHINES:
        new, old = (mentions((each or "").replace("\\@", " "), MENTION) for each in (text, before))
        lab.notified.update(new - old)


def closed_by(lab: Lab, project: Project, text: str) -> list[Item]:
    """The pattern runs over the source of the text, so code is no shelter."""
    issues: list[Item] = []
    for statement in CLOSING.finditer(text):
        for found in ISSUE.finditer(statement[0]):
            path, number = found[1] or found[3], int(found[2] or found[4])
            if path and "/" not in path:
                path = f"{project.namespace.full_path}/{path}"
            home = lab.project(path) if path else project
            issues += [issue for issue in (home.issues if home else []) if issue.iid == number]
    return list(dict.fromkeys(issues))
