-- GitLab numbers issues and merge requests apart.
DROP INDEX threads_by_issue;
CREATE UNIQUE INDEX threads_by_issue ON threads (forge, issue_repo, issue, is_pull) WHERE issue IS NOT NULL;
