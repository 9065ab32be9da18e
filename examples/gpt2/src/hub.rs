//! Downloading from the Hugging Face hub into the cache that its other clients share.
//!
//! `hf-hub` is left out: its async runtime and storage client take longer to build than raddle.

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

/// One model of the hub. It obeys `HF_HOME`, `HF_ENDPOINT` and `HF_TOKEN`.
pub struct Hub {
    id: String,
    home: PathBuf,
    endpoint: String,
    agent: Agent,
}

/// Whether `name` can be a file's name, or a part of a model's id.
pub fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

impl Hub {
    pub fn new(id: String) -> Hub {
        const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
        let agent = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(PATIENCE)
            .timeout_recv_response(PATIENCE);
        let endpoint = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let endpoint = endpoint.trim_end_matches('/').into();
        let usual = || env::home_dir().unwrap_or_default().join(".cache/huggingface");
        let home = env::var_os("HF_HOME").map_or_else(usual, PathBuf::from);
        Hub { id, home, endpoint, agent: agent.build().into() }
    }

    /// The model's folder. `refs/main` in it names a commit, whose files are in `snapshots`.
    fn folder(&self) -> PathBuf {
        self.home.join("hub").join(format!("models--{}", self.id.replace('/', "--")))
    }

    /// Where the file is in the cache, after downloading it if need be.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        ensure!(is_plain(name), "`{name}` is not a plain file name");
        let commit = fs::read_to_string(self.folder().join("refs/main"));
        match commit.map(|commit| self.folder().join("snapshots").join(commit.trim()).join(name)) {
            Ok(path) if path.exists() => Ok(path),
            _ => self.download(name).with_context(|| format!("cannot download `{name}`")),
        }
    }

    fn download(&self, name: &str) -> Result<PathBuf> {
        let (route, commit) = self.resolve(format!("/{}/resolve/main/{name}", self.id))?;
        let folder = self.folder().join("snapshots").join(&commit);
        fs::create_dir_all(&folder)?;

        let body = self.authorise(self.agent.get(self.url(&route))).call()?.into_body();
        let style = ProgressStyle::with_template("{msg} {bar:40} {bytes}/{total_bytes}")?;
        let bar = ProgressBar::new(body.content_length().unwrap_or(0)).with_style(style);
        let bar = bar.with_message(name.to_owned());
        // Only a whole file gets its real name.
        let mut file =
            tempfile::Builder::new().make_in(&folder, |path| fs::File::create_new(path))?;
        io::copy(&mut bar.wrap_read(body.into_reader()), &mut file)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(name))?;
        fs::create_dir_all(self.folder().join("refs"))?;
        fs::write(self.folder().join("refs/main"), commit)?;
        Ok(folder.join(name))
    }

    /// A file's present route and the commit that it is from. A renamed model redirects first.
    fn resolve(&self, mut route: String) -> Result<(String, String)> {
        const MOST_RENAMES: usize = 5;
        let header = |response: &Response<Body>, name| {
            Some(response.headers().get(name)?.to_str().ok()?.to_owned())
        };
        for _ in 0..MOST_RENAMES {
            let request = self.agent.head(self.url(&route)).config().max_redirects(0).build();
            let response = self.authorise(request).call()?;
            if let Some(commit) = header(&response, "x-repo-commit").filter(|x| is_plain(x)) {
                return Ok((route, commit));
            }
            let next = header(&response, "location").filter(|next| next.starts_with('/'));
            route = next.context("the server does not answer as a hub does")?;
        }
        anyhow::bail!("the hub redirects too many times")
    }

    fn url(&self, route: &str) -> String {
        format!("{}{route}", self.endpoint)
    }

    fn authorise<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        let stored = |_| fs::read_to_string(self.home.join("token"));
        match env::var("HF_TOKEN").or_else(stored).unwrap_or_default().trim() {
            "" => request,
            token => request.header("authorization", format!("Bearer {token}")),
        }
    }
}
