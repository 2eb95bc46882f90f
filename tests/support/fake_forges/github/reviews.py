"""Reviews and their line comments."""

from common.web import Json, Refusal
from github import views
from github.call import REPO, Call, checked_body, found, invalid, refusal, routes
from github.diffs import changed_files, places
from github.hooks import emit
from github.issues import in_order, require_own, rewrite
from github.model import Issue, LineComment, Review, stamp
from github.pulls import PULL

REVIEW = f"{PULL}/reviews/{{review_id}}"
LINE = f"{REPO}/pulls/comments/{{comment_id}}"
STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


def unprocessable(message: str) -> Refusal:
    return refusal(422, "Unprocessable Entity", errors=[message])


def announce(call: Call, it: Review | LineComment, action: str, **more: Json) -> None:
    hub = call.hub

    def payload() -> Json:
        if isinstance(it, Review):
            own = {"review": views.review(hub, it) | {"state": it.state.lower(), "body": it.body or None}}
        else:
            own = {"comment": views.line_comment(hub, it)}
        return own | more | {"pull_request": views.pull(hub, it.issue)}

    event = "pull_request_review" if isinstance(it, Review) else "pull_request_review_comment"
    emit(hub, call.repo, call.actor, f"{event}.{action}", payload)


def place_of(call: Call, commit: str, comment: Json) -> Json:
    """None if the line is not in the diff."""
    issue, pull = call.pull()
    is_head = commit == pull.head_sha
    files = views.changes(issue, pull) if is_head else changed_files(call.repo.git, pull.base_sha, commit)
    wanted = {"line": comment.get("line"), "side": comment.get("side", "RIGHT")}
    wanted = {"position": comment["position"]} if "position" in comment else wanted
    all_places = (place for file in files if file["filename"] == comment["path"] for place in places(file))
    return next((place for place in all_places if wanted.items() <= place.items()), None)


def reviewed_commit(call: Call) -> str:
    issue, pull = call.pull()
    commit: str = call.body.get("commit_id", pull.head_sha)
    if commit not in dict(views.commits(issue, pull)):
        raise unprocessable("The commitOID is not part of the pull request")
    return commit


def state_for(call: Call, issue: Issue, event: str, body: str, has_lines: bool) -> str:
    if event != "COMMENT" and issue.user is call.actor:
        verb = "approve" if event == "APPROVE" else "request changes on"
        raise unprocessable(f"Review Can not {verb} your own pull request")
    if event != "APPROVE" and not body.strip() and not has_lines:
        raise unprocessable("Review You need to leave a comment indicating the requested changes.")
    return STATES[event]


def add_review(call: Call, commit: str, body: str, lines: list[tuple[str, Json, int | None]]) -> Review:
    """A pending review, with the body, place and parent of each line comment."""
    hub, issue, user = call.hub, call.pull()[0], call.actor
    if any(it.user is user and it.state == "PENDING" for it in issue.reviews):
        raise unprocessable("User can only have one pending review per pull request")
    review = Review(
        id=hub.new_id("review"), user=user, body=body, issue=issue, state="PENDING", commit=commit
    )
    issue.reviews.append(review)
    for text, place, parent in lines:
        number = hub.new_id("line")
        issue.lines.append(
            LineComment(
                id=number, user=user, body=text, issue=issue, review=review, place=place, reply_to=parent
            )
        )
    return review


def submit(call: Call, review: Review, state: str) -> None:
    issue, pull = call.pull()
    review.state = state
    issue.updated_at = review.created_at = review.updated_at = stamp()
    issue.history.append(review)
    pull.reviewers = [it for it in pull.reviewers if it is not review.user]
    call.hub.notify(review.user, review.body)
    announce(call, review, "submitted")
    for line in issue.lines:
        if line.review is review:
            call.hub.notify(line.user, line.body)
            announce(call, line, "created")


def visible_reviews(call: Call) -> list[Review]:
    return [it for it in call.pull()[0].reviews if it.state != "PENDING" or it.user is call.account]


def named_review(call: Call) -> Review:
    return found({it.id: it for it in visible_reviews(call)}.get(call.number("review_id")))


@routes(f"POST {PULL}/reviews", needs="pull_requests")
def create_review(call: Call) -> Json:
    commit, event = reviewed_commit(call), call.body.get("event")
    body = checked_body("PullRequestReview", call.body.get("body"))
    lines: list[tuple[str, Json, int | None]] = [
        (
            checked_body("PullRequestReviewComment", it["body"], required=True),
            place_of(call, commit, it),
            None,
        )
        for it in call.body.get("comments", [])
    ]
    if not all(place for _, place, _ in lines):
        raise unprocessable("Line could not be resolved")
    state = event and state_for(call, call.pull()[0], event, body, bool(lines))
    review = add_review(call, commit, body, lines)
    if state:
        submit(call, review, state)
    return views.review(call.hub, review)


@routes(f"POST {REVIEW}/events", needs="pull_requests")
def submit_review(call: Call) -> Json:
    review = named_review(call)
    if review.state != "PENDING":
        raise unprocessable("Could not comment pull request review.")
    review.body = checked_body("PullRequestReview", call.body.get("body", review.body))
    has_lines = any(it.review is review for it in review.issue.lines)
    submit(call, review, state_for(call, review.issue, call.body["event"], review.body, has_lines))
    return views.review(call.hub, review)


@routes(f"GET {PULL}/reviews", needs="pull_requests")
def list_reviews(call: Call) -> Json:
    return call.page(visible_reviews(call), lambda it: views.review(call.hub, it))


@routes(f"GET {REVIEW}", needs="pull_requests")
def get_review(call: Call) -> Json:
    return views.review(call.hub, named_review(call))


@routes(f"PUT {REVIEW}", needs="pull_requests")
def update_review(call: Call) -> Json:
    review = named_review(call)
    require_own(call, review)
    if changes := rewrite(call, review, checked_body("PullRequestReview", call.body["body"])):
        announce(call, review, "edited", changes=changes)
    return get_review(call)


@routes(f"PUT {REVIEW}/dismissals", needs="pull_requests", role="write")
def dismiss_review(call: Call) -> Json:
    review = named_review(call)
    if review.state not in ("APPROVED", "CHANGES_REQUESTED"):
        raise unprocessable(f"Can not dismiss a {review.state.lower()} pull request review")
    review.state = "DISMISSED"
    announce(call, review, "dismissed")
    return get_review(call)


@routes(f"GET {REVIEW}/comments", needs="pull_requests")
def list_review_lines(call: Call) -> Json:
    review = named_review(call)

    def view(it: LineComment) -> Json:
        # This route's "legacy review comments" have positions, and no lines.
        modern = ("line", "original_line", "side", "subject_type")
        return {name: value for name, value in views.line_comment(call.hub, it).items() if name not in modern}

    return call.page([it for it in review.issue.lines if it.review is review], view)


def sent_lines(call: Call) -> list[LineComment]:
    items = [call.pull()[0]] if "pull_number" in call.arguments else call.repo.issues.values()
    return [line for issue in items for line in issue.lines if line.review.state != "PENDING"]


def named_line(call: Call, number: int | None = None) -> LineComment:
    return found({it.id: it for it in sent_lines(call)}.get(number or call.number("comment_id")))


@routes(f"GET {PULL}/comments", needs="pull_requests")
@routes(f"GET {REPO}/pulls/comments", needs="pull_requests")
def list_lines(call: Call) -> Json:
    direction = call.query.get("direction", "asc") if "sort" in call.query else "asc"
    return call.page(in_order(call, sent_lines(call), direction), lambda it: views.line_comment(call.hub, it))


@routes(f"POST {PULL}/comments", needs="pull_requests", status=201)
@routes(f"POST {PULL}/comments/{{comment_id}}/replies", needs="pull_requests", status=201)
def create_line(call: Call) -> Json:
    """A comment on its own is wrapped in an empty review."""
    body = checked_body("PullRequestReviewComment", call.body["body"], required=True)
    if "comment_id" in call.arguments or "in_reply_to" in call.body:
        parent = named_line(call, call.body.get("in_reply_to"))
        commit, place, reply_to = parent.review.commit, parent.place, parent.reply_to or parent.id
    else:
        commit, reply_to = reviewed_commit(call), None
        place = place_of(call, commit, call.body)
    if place is None:
        field = "pull_request_review_thread.line"
        raise invalid("PullRequestReviewComment", field, message="could not be resolved")
    review = add_review(call, commit, "", [(body, place, reply_to)])
    submit(call, review, "COMMENTED")
    return views.line_comment(call.hub, review.issue.lines[-1])


@routes(f"GET {LINE}", needs="pull_requests")
def get_line(call: Call) -> Json:
    return views.line_comment(call.hub, named_line(call))


@routes(f"PATCH {LINE}", needs="pull_requests")
def update_line(call: Call) -> Json:
    line = named_line(call)
    require_own(call, line)
    if changes := rewrite(call, line, checked_body("PullRequestReviewComment", call.body["body"], True)):
        announce(call, line, "edited", changes=changes)
    return get_line(call)


@routes(f"DELETE {LINE}", needs="pull_requests", status=204)
def delete_line(call: Call) -> None:
    line = named_line(call)
    require_own(call, line)
    line.issue.lines.remove(line)
    announce(call, line, "deleted")
