//! Telling a dead connection from a slow request.
//!
//! TCP notices a peer that has gone, but not one behind a proxy that still acknowledges bytes, and
//! not a primary that waits for ever for the standby that has replaced it. So when a request has
//! met with silence, the primary is looked for anew, and asked which of its sessions are at work.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::connection::{Closure, Handle, Timeline};
use super::failure::Refusal;
use super::limits::{CONNECT_TIMEOUT, SILENCE};
use super::primary::{Primary, Search};

pub struct Watchdog {
    pub primary: Primary,
    /// The latest survey and when it ended. Locked during a survey, so that connections share one.
    latest: Mutex<Option<(Instant, Survey)>>,
    deaths: AtomicU64,
}

#[derive(Clone)]
enum Survey {
    /// The primary's processes that are not waiting for their clients.
    Working(Vec<i32>),
    NoPrimary(String),
    /// The primary may be well, but takes no more connections, say.
    Unclear,
}

impl Watchdog {
    pub fn new(primary: Primary) -> Self {
        Self { primary, latest: Mutex::new(None), deaths: AtomicU64::new(0) }
    }

    /// How many connections were found dead. What killed one has probably killed all older ones.
    pub fn deaths(&self) -> u64 {
        self.deaths.load(Relaxed)
    }

    /// Closes the connection once it is dead, or another primary has been found.
    pub async fn watch(self: Arc<Self>, connection: Handle, timeline: Option<Timeline>) {
        let closure = tokio::select! {
            () = self.primary.until_off(timeline) => {
                Closure { why: "another server has become the primary".into(), is_final: false }
            }
            closure = self.until_dead(&connection) => {
                self.deaths.fetch_add(1, Relaxed);
                closure
            }
        };
        connection.close(closure);
    }

    async fn until_dead(&self, connection: &Handle) -> Closure {
        let mut suspect = None;
        loop {
            let mark = connection.traffic.until_unanswered().await;
            let is_silent = || connection.traffic.unanswered() == Some(mark);
            sleep(SILENCE).await;
            if !is_silent() {
                continue;
            }
            let survey = self.survey().await;
            if !is_silent() {
                continue;
            }
            match survey {
                Survey::NoPrimary(why) => return Closure { why, is_final: true },
                // After the first such survey, the answer may still be on its way.
                Survey::Working(all) if !all.contains(&connection.backend) => {
                    if suspect.replace(mark) == Some(mark) {
                        let why = "the connection is dead: PostgreSQL has no request on it".into();
                        return Closure { why, is_final: false };
                    }
                }
                Survey::Working(_) | Survey::Unclear => suspect = None,
            }
        }
    }

    async fn survey(&self) -> Survey {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some((_, survey)) = latest.as_ref().filter(|(at, _)| *at + SILENCE / 2 > asked) {
            return survey.clone();
        }
        let survey = match self.primary.connect(Search::Thorough).await {
            Ok(connection) => {
                let query = "SELECT ARRAY(SELECT pid FROM pg_stat_activity \
                    WHERE usename = session_user AND wait_event_type IS DISTINCT FROM 'Client')";
                let ask = async { connection.client.query_typed_one(query, &[]).await?.try_get(0) };
                match timeout(CONNECT_TIMEOUT, ask).await {
                    Ok(Ok(working)) => Survey::Working(working),
                    _ => Survey::Unclear,
                }
            }
            Err(Refusal::Absent(why)) => Survey::NoPrimary(why),
            Err(_) => Survey::Unclear,
        };
        *latest = Some((Instant::now(), survey.clone()));
        survey
    }
}
