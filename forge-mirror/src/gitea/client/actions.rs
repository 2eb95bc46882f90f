//! The jobs of Gitea Actions, and their logs.

use reqwest::{Method, header};
use serde::Deserialize;

use super::http::{Gitea, Result, split_repo};
use crate::{
    gitea::types::or_default,
    http::{read_up_to, unreachable},
};

/// The newest runs of one commit whose jobs are listed.
const MOST_RUNS: usize = 20;

#[derive(Deserialize)]
pub(crate) struct Job {
    pub(crate) id: u64,
    #[serde(default)]
    pub(crate) html_url: String,
}

impl Gitea {
    /// The jobs that ran on a commit. Gitea tells only the repository's owners.
    pub(crate) async fn jobs(&self, repo: &str, commit: &str) -> Result<Vec<Job>> {
        #[derive(Deserialize)]
        struct Runs {
            #[serde(default, deserialize_with = "or_default")]
            workflow_runs: Vec<Run>,
        }
        #[derive(Deserialize)]
        struct Run {
            id: u64,
        }
        #[derive(Deserialize)]
        struct Jobs {
            #[serde(default, deserialize_with = "or_default")]
            jobs: Vec<Job>,
        }
        let (mut url, mut all) = (self.in_repo(repo, "actions/runs")?, Vec::new());
        url.query_pairs_mut().append_pair("head_sha", commit);
        for run in self.page::<Runs>(&url, 1).await?.workflow_runs.iter().take(MOST_RUNS) {
            let url = self.in_repo(repo, &format!("actions/runs/{}/jobs", run.id))?;
            all.extend(match self.is_forgejo {
                // A bare list, in one page.
                true => self.get::<Option<Vec<Job>>>(url).await?.unwrap_or_default(),
                false => self.list_in(url, |page: Jobs| page.jobs).await?,
            });
        }
        Ok(all)
    }

    /// The last `limit` bytes of a job's log.
    pub(crate) async fn job_log(&self, repo: &str, job: u64, limit: usize) -> Result<Vec<u8>> {
        let url = self.in_repo(repo, &format!("actions/jobs/{job}/logs"))?;
        let response =
            self.call(Method::GET, url, |request| request.header(header::RANGE, last(limit))).await?;
        Ok(read_up_to(response, limit).await?.0)
    }

    /// The same as the web page offers it. `None` where that needs a sign-in, as in a private repository.
    pub(crate) async fn public_job_log(
        &self,
        repo: &str,
        run: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>> {
        let (owner, name) = split_repo(repo)?;
        let url =
            self.url([owner, name, "actions", "runs"].into_iter().chain(run.split('/')).chain(["logs"]));
        let response =
            self.http.get(url).header(header::RANGE, last(limit)).send().await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Ok(None);
        }
        Ok(Some(read_up_to(response, limit).await?.0))
    }
}

fn last(bytes: usize) -> String {
    format!("bytes=-{bytes}")
}
