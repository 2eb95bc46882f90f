"""Commit statuses, and the runs of Actions with their check suites, check runs, jobs and logs."""

import secrets
import time

from common.web import Json, Request, Response
from github import views
from github.call import REPO, Call, found, invalid, refusal, routes
from github.hooks import emit
from github.hub import Hub
from github.model import Job, Repo, Run, stamp
from github.repos import commit_named

COMMIT = f"{REPO}/commits/{{ref*}}"
CONCLUSIONS = {"passed": "success", "failed": "failure", "canceled": "cancelled", "running": None}


@routes(f"POST {REPO}/statuses/{{sha}}", needs="statuses", role="write", status=201)
def create_status(call: Call) -> Json:
    hub, repo, sha = call.hub, call.repo, commit_named(call, call.arguments["sha"], 422)
    if len(call.body.get("description") or "") > 140:
        raise invalid("Status", "description", message="description is too long (maximum is 140 characters)")
    status = {"id": hub.new_id("status"), "sha": sha, "context": "default", **call.body}
    status |= {"created_at": stamp(), "updated_at": stamp(), "creator": views.user(hub, call.actor)}
    repo.statuses.append(status)

    def payload() -> Json:
        return status | {"name": repo.full_name, "commit": views.commit(hub, repo, sha)}

    emit(hub, repo, call.actor, "status", payload)
    return status


def statuses_of(call: Call) -> list[Json]:
    sha = commit_named(call, call.arguments["ref"])
    return [it for it in call.repo.statuses if it["sha"] == sha]


@routes(f"GET {COMMIT}/statuses", needs="statuses")
def list_statuses(call: Call) -> Json:
    return call.page(statuses_of(call)[::-1], dict)


@routes(f"GET {COMMIT}/status", needs="statuses")
def get_combined_status(call: Call) -> Json:
    latest = list({it["context"].lower(): it for it in statuses_of(call)}.values())
    states = {it["state"] for it in latest}
    state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
    about = {"sha": commit_named(call, call.arguments["ref"]), "repository": views.repo(call.hub, call.repo)}
    return call.counted("statuses", latest, dict) | about | {"state": state}


def progress(hub: Hub, repo: Repo, job: Job) -> Json:
    """What a job, a run and their checks share. They name no pull request from a fork."""
    sha = job.run.sha
    own = [(i, it) for i, it in repo.pulls() if it.head_sha == sha and it.source is repo and not i.closed_at]
    branches = (ref[11:] for ref, tip in repo.git.refs().items() if tip == sha and ref[:11] == "refs/heads/")
    return {
        "name": job.run.name,
        "head_sha": sha,
        "head_branch": next(branches, None),
        "status": "completed" if job.conclusion else "in_progress",
        "conclusion": job.conclusion,
        "run_attempt": job.run.jobs.index(job) + 1,
        "created_at": job.run.created_at,
        "updated_at": job.completed_at or job.started_at,
        "app": views.app(hub, hub.actions),
        "pull_requests": [views.pull(hub, issue) for issue, _ in own],
    }


def suite_view(hub: Hub, repo: Repo, run: Run) -> Json:
    return progress(hub, repo, run.jobs[-1]) | {
        "id": run.suite_id,
        "latest_check_runs_count": 1,
        "repository": views.repo(hub, repo),
        "head_commit": views.git_commit(hub, repo, run.sha),
    }


def run_view(hub: Hub, repo: Repo, run: Run) -> Json:
    url, view = f"{views.repo_url(hub, repo)}/actions/runs/{run.id}", suite_view(hub, repo, run)
    return {
        **view,
        "id": run.id,
        "url": url,
        "jobs_url": f"{url}/jobs",
        "html_url": f"{hub.web}/{repo.full_name}/actions/runs/{run.id}",
        "check_suite_id": run.suite_id,
        "workflow_id": run.workflow_id,
        "path": f".github/workflows/{run.name}.yml",
        "display_title": run.name,
        "run_number": repo.runs.index(run) + 1,
        "run_started_at": run.jobs[-1].started_at,
        "event": "pull_request" if any(it.head_sha == run.sha for _, it in repo.pulls()) else "push",
        "head_repository": view["repository"],
    }


def job_view(hub: Hub, repo: Repo, job: Job) -> Json:
    page = f"{hub.web}/{repo.full_name}/actions/runs/{job.run.id}/job/{job.id}"
    return progress(hub, repo, job) | {
        "id": job.id,
        "node_id": views.node_id("CR", job.id),
        "run_id": job.run.id,
        "workflow_name": job.run.name,
        "html_url": page,
        "details_url": page,
        "external_id": "",
        "check_run_url": f"{views.repo_url(hub, repo)}/check-runs/{job.id}",
        "started_at": job.started_at,
        "completed_at": job.completed_at,
        "check_suite": suite_view(hub, repo, job.run),
    }


def run_job(hub: Hub, order: Json) -> Json:
    """Ends the running job of that name, or starts another run, or with `rerun` another attempt."""
    repo, name = found(hub.repo_named(order["repo"])), order.get("name", "ci")
    sha = found(repo.git.resolve(order["sha"]))
    same = [it for it in repo.runs if it.name == name]
    run = next((it for it in reversed(same) if it.sha == sha), None)
    if run is None or (run.jobs[-1].conclusion and not order.get("rerun")):
        workflow = same[0].workflow_id if same else hub.new_id("workflow")
        # Apart from the jobs' ids, so that a client cannot mix them up unnoticed.
        run = Run(hub.new_id("run") + 10**9, hub.new_id("suite") + 2 * 10**9, workflow, name, sha)
        repo.runs.append(run)

    def announce(job: Job, *events: str) -> None:
        about = run_view(hub, repo, job.run)
        payload = dict.fromkeys(("check_run", "workflow_job"), job_view(hub, repo, job)) | {
            "check_suite": suite_view(hub, repo, job.run),
            "workflow_run": about,
            "workflow": {"id": job.run.workflow_id, "name": name, "path": about["path"], "state": "active"},
        }
        for event in events:
            emit(hub, repo, hub.accounts["alice"], event, payload.copy)

    if not run.jobs or run.jobs[-1].conclusion:
        run.jobs.append(Job(hub.new_id("job"), run))
        announce(run.jobs[-1], "check_run.created", "workflow_job.in_progress", "workflow_run.in_progress")
    job = run.jobs[-1]
    job.log, job.conclusion = order.get("log", ""), CONCLUSIONS[order["result"]]
    if job.conclusion:
        job.completed_at = stamp()
        announce(
            job, *(f"{it}.completed" for it in ("check_run", "workflow_job", "check_suite", "workflow_run"))
        )
    return {"id": job.id, "run_id": run.id}


def runs_of(call: Call) -> list[Run]:
    sha = commit_named(call, call.arguments["ref"], 422)
    return [it for it in reversed(call.repo.runs) if it.sha == sha]


def jobs_of(call: Call, runs: list[Run]) -> list[Job]:
    """Only an attempt hides an earlier one. Each run has its own suite, so all runs are listed."""
    return [job for run in runs for job in run.jobs[0 if call.query.get("filter") == "all" else -1 :]]


def named_job(call: Call) -> Job:
    [number] = [call.number(name) for name in ("job_id", "check_run_id") if name in call.arguments]
    return found({job.id: job for run in call.repo.runs for job in run.jobs}.get(number))


def named_run(call: Call) -> Run:
    return found({it.id: it for it in call.repo.runs}.get(call.number("run_id")))


@routes(f"GET {COMMIT}/check-runs", needs="checks")
def list_check_runs(call: Call) -> Json:
    runs = [it for it in runs_of(call) if call.query.get("check_name", it.name) == it.name]
    return call.counted("check_runs", jobs_of(call, runs), lambda it: job_view(call.hub, call.repo, it))


@routes(f"GET {COMMIT}/check-suites", needs="checks")
def list_check_suites(call: Call) -> Json:
    return call.counted("check_suites", runs_of(call), lambda it: suite_view(call.hub, call.repo, it))


@routes(f"GET {REPO}/actions/runs", needs="actions")
def list_runs(call: Call) -> Json:
    runs = [it for it in reversed(call.repo.runs) if call.query.get("head_sha", it.sha) == it.sha]
    return call.counted("workflow_runs", runs, lambda it: run_view(call.hub, call.repo, it))


@routes(f"GET {REPO}/actions/runs/{{run_id}}", needs="actions")
def get_run(call: Call) -> Json:
    return run_view(call.hub, call.repo, named_run(call))


@routes(f"GET {REPO}/actions/runs/{{run_id}}/jobs", needs="actions")
def list_jobs(call: Call) -> Json:
    return call.counted(
        "jobs", jobs_of(call, [named_run(call)]), lambda it: job_view(call.hub, call.repo, it)
    )


@routes(f"GET {REPO}/actions/jobs/{{job_id}}", needs="actions")
@routes(f"GET {REPO}/check-runs/{{check_run_id}}", needs="checks")
def get_job(call: Call) -> Json:
    return job_view(call.hub, call.repo, named_job(call))


@routes(f"GET {REPO}/actions/jobs/{{job_id}}/logs", needs="actions")
def get_log(call: Call) -> Response:
    if call.account is None:
        raise refusal(403, "Must have admin rights to Repository.")
    signature = secrets.token_hex(16)
    call.hub.log_links[signature] = (named_job(call), time.time() + 60)
    return Response(302, None, {"Location": f"{call.hub.web}/_blobs/job-logs.txt?sig={signature}"})


def download_log(hub: Hub, request: Request) -> Response:
    """Stands for the storage host, which is not GitHub's."""
    if "authorization" in request.headers:
        hub.violation(request, "a token was sent to the log's storage")
    job, expires = found(hub.log_links.get(request.query.get("sig", "")))
    if time.time() > expires or "authorization" in request.headers:
        return Response(403, b"Server failed to authenticate the request.")
    lines = "".join(f"{job.started_at[:-1]}.0000000Z {line}\n" for line in job.log.splitlines())
    return Response(200, lines.encode("utf-8-sig"), {"Content-Type": "text/plain"})
