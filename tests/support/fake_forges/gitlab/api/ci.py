"""Commit statuses, pipelines and jobs."""

from common.web import Json, Response
from gitlab import hooks
from gitlab.call import PAGES, PROJECT, REQUEST, Call, found, refusal, routes
from gitlab.model import DEVELOPER, Job, Lab, Pipeline, Project, User, now

UNFINISHED = ("created", "pending", "running")


def add_pipeline(project: Project, sha: str, ref: str, source: str, user: User) -> Pipeline:
    project.pipelines.append(Pipeline(len(project.pipelines) + 1, sha, ref, source, user))
    return project.pipelines[-1]


def branch_with(project: Project, sha: str) -> str:
    at_tip = [
        ref[11:] for ref, tip in project.git.refs().items() if tip == sha and ref.startswith("refs/heads/")
    ]
    listing = ("for-each-ref", "--count=1", "--format=%(refname:lstrip=2)", "--contains", sha, "refs/heads")
    return min(at_tip) if at_tip else project.git.run(*listing)


def open_job(pipeline: Pipeline, kind: str, name: str, user: User) -> Job:
    """The unfinished job of this name, or else a new one that supersedes the others."""
    namesakes = [job for job in pipeline.jobs if job.name == name and not job.retried]
    for job in namesakes:
        if job.status in UNFINISHED and (job.kind, job.user) == (kind, user):
            return job
        job.retried = True
    pipeline.jobs.append(Job(kind, name, user))
    return pipeline.jobs[-1]


def statuses_of(project: Project) -> dict[Pipeline, str]:
    return {pipeline: pipeline.status for pipeline in project.pipelines}


def set_state(lab: Lab, project: Project, pipeline: Pipeline, job: Job, state: str, before: Json) -> None:
    """Only GitLab's own jobs have a webhook, and a pipeline has one only when its status changes."""
    job.status, job.finished_at = state, None if state in UNFINISHED else now()
    if job.kind == "build":
        hooks.job_changed(lab, project, pipeline, job)
    for each, status in reversed(statuses_of(project).items()):
        if before.get(each) != status:
            hooks.pipeline_changed(lab, project, each)


def run_job(lab: Lab, order: Json) -> Json:
    """The control /_fake/job. It also takes `allow_failure`, and `child` for a child pipeline."""
    project, user = found(lab.project(order["repo"]), "Project"), lab.users["alice"]
    sha, before = found(project.git.resolve(order["sha"]), "Commit"), statuses_of(project)
    pipeline = next((each for each in project.pipelines_of(sha) if each.source != "external"), None)
    if pipeline is None and (branch := branch_with(project, sha)):
        pipeline = add_pipeline(project, sha, branch, "push", user)
    elif pipeline is None:
        request = found(next((each for each in project.merge_requests if each.head == sha), None))
        pipeline = add_pipeline(
            project, sha, f"refs/merge-requests/{request.iid}/head", "merge_request_event", user
        )
    if order.get("child"):
        bridge = next((job for job in pipeline.jobs if job.child), None) or open_job(
            pipeline, "bridge", "child", user
        )
        # By default a bridge does not wait for its child.
        bridge.status = "success"
        pipeline = bridge.child = bridge.child or add_pipeline(
            project, sha, pipeline.ref, "parent_pipeline", user
        )
    job = open_job(pipeline, "build", order["name"], user)
    job.log, job.allow_failure = order.get("log", ""), order.get("allow_failure", False)
    if job.status != "running":
        set_state(lab, project, pipeline, job, "running", before)
    if order["result"] != "running":
        state = {"passed": "success", "failed": "failed", "canceled": "canceled"}[order["result"]]
        set_state(lab, project, pipeline, job, state, statuses_of(project))
    return {"id": job.id, "pipeline": pipeline.id}


@routes(
    f"POST {PROJECT}/statuses/{{sha}}",
    takes="state!=pending|running|success|failed|canceled|skipped "
    "ref name context target_url description pipeline_id:int",
)
def set_status(call: Call) -> Json:
    """It joins the commit's newest pipeline, and so counts for that pipeline's status."""
    project, wanted = call.need(DEVELOPER), call.params.get
    sha, before = found(project.git.resolve(call.path["sha"]), "Commit"), statuses_of(project)
    for key in ("name", "description", "target_url"):
        if len(wanted(key, "")) > 255:
            raise refusal(400, {key: ["is too long (maximum is 255 characters)"]})
    fitting = [
        p
        for p in project.pipelines_of(sha)
        if wanted("ref", p.ref) == p.ref and wanted("pipeline_id", p.id) == p.id
    ]
    if not fitting:
        ref = found(wanted("ref") or branch_with(project, sha) or None, "References for commit")
        fitting = [add_pipeline(project, sha, ref, "external", call.user)]
    job = open_job(fitting[-1], "external", wanted("name") or wanted("context") or "default", call.user)
    if (job.status, wanted("state")) in (
        ("pending", "pending"),
        ("running", "pending"),
        ("running", "running"),
    ):
        event = "run" if wanted("state") == "running" else "enqueue"
        raise refusal(400, f"Cannot transition status via :{event} from :{job.status}")
    job.description, job.target_url = (
        wanted("description", job.description),
        wanted("target_url", job.target_url),
    )
    set_state(call.lab, project, fitting[-1], job, wanted("state"), before)
    return call.show.status(fitting[-1], job)


@routes(
    f"GET {PROJECT}/repository/commits/{{sha}}/statuses",
    takes=f"ref name all:bool pipeline_id:int order_by=id|pipeline_id sort=asc|desc {PAGES}",
)
def statuses(call: Call) -> Response:
    sha, wanted = found(call.project.git.resolve(call.path["sha"]), "Commit"), call.params.get
    homes = {
        job: pipeline
        for pipeline in call.project.pipelines_of(sha)
        for job in pipeline.jobs
        if wanted("ref") in (None, pipeline.ref)
        and wanted("pipeline_id") in (None, pipeline.id)
        and wanted("name") in (None, job.name)
        and (wanted("all") or not job.retried)
    }
    return call.page(call.ordered(list(homes), "asc"), lambda job: call.show.status(homes[job], job))


@routes(
    f"GET {PROJECT}/pipelines", takes=f"sha ref status source order_by=id|updated_at sort=asc|desc {PAGES}"
)
def pipelines(call: Call) -> Response:
    rows = [
        each
        for each in call.project.pipelines
        if all(
            call.params.get(key) in (None, getattr(each, key)) for key in ("sha", "ref", "status", "source")
        )
        and (each.source != "parent_pipeline" or "source" in call.params)
    ]
    return call.page(call.ordered(rows), lambda each: call.show.pipeline(call.project, each))


@routes(f"GET {REQUEST}/pipelines", takes=PAGES)
def pipelines_of_request(call: Call) -> Response:
    request = call.merge_request
    homes = {
        pipeline: project
        for project in (request.source, request.project)
        for version in request.versions
        for pipeline in project.pipelines_of(version.head)
    }
    return call.page(call.ordered(list(homes)), lambda each: call.show.pipeline(homes[each], each))


@routes(f"GET {PROJECT}/pipelines/{{pipeline_id}}")
def pipeline(call: Call) -> Json:
    return call.show.pipeline(call.project, call.pick(call.project.pipelines, "pipeline_id"), in_full=True)


@routes(f"GET {PROJECT}/pipelines/{{pipeline_id}}/jobs", takes=f"scope:list include_retried:bool {PAGES}")
@routes(f"GET {PROJECT}/pipelines/{{pipeline_id}}/bridges", takes=f"scope:list {PAGES}")
def jobs(call: Call) -> Response:
    home = call.pick(call.project.pipelines, "pipeline_id")
    rows = [
        job
        for job in home.jobs
        if job.kind == ("build" if call.request.path.endswith("/jobs") else "bridge")
        and job.status in call.params.get("scope", [job.status])
        and (call.params.get("include_retried") or not job.retried)
    ]
    return call.page(call.ordered(rows), lambda job: call.show.job(call.project, home, job))


def find_job(call: Call) -> tuple[Pipeline, Job]:
    homes = {job: each for each in call.project.pipelines for job in each.jobs if job.kind == "build"}
    job = call.pick(list(homes), "job_id")
    return homes[job], job


@routes(f"GET {PROJECT}/jobs/{{job_id}}", login=True)
def job(call: Call) -> Json:
    return call.show.job(call.project, *find_job(call))


@routes(f"GET {PROJECT}/jobs/{{job_id}}/trace", login=True)
def trace(call: Call) -> Response:
    """With a runner's sections and colours around the log."""
    job = find_job(call)[1]
    at = int(job.created_at.timestamp())
    end = {
        "failed": "\x1b[31;1mERROR: Job failed: exit code 1\x1b[0;m\n",
        "success": "\x1b[32;1mJob succeeded\x1b[0;m\n",
    }
    text = (
        f"section_start:{at}:step_script\r\x1b[0K"
        '\x1b[36;1mExecuting "step_script" stage of the job script\x1b[0;m\n'
        f"{job.log.removesuffix(chr(10))}\nsection_end:{at}:step_script\r\x1b[0K{end.get(job.status, '')}"
    )
    return Response(200, text.encode(), {"Content-Type": "text/plain"})
