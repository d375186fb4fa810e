//! Hands settings to a builder.

#[cfg(feature = "cluster")]
mod cluster;

use std::path::Path;

use crate::config::Config;
use crate::config::settings::{Maybe, Settings};
use crate::error::{ConfigError, StartError};
use crate::silo::SiloBuilder;
use crate::store::DiskStore;

impl SiloBuilder {
    /// Takes settings from a file or the environment. They take the place of what the builder's
    /// other methods say, before or after this one, so the program's values are defaults. Of
    /// several configs, only the last counts.
    pub fn config(mut self, config: Config) -> Self {
        self.config = Some(config);
        self
    }

    pub(crate) async fn configured(mut self) -> Result<Self, StartError> {
        let Some(Config(settings)) = self.config.take() else { return Ok(self) };
        if let Some(store) = &settings.store {
            if DiskStore::names_a_database(store) && Path::new(store).is_dir() {
                let cause = "names a database, but there is a directory of that name; \
                    write ./ before it to keep the state there, or move the directory away";
                return Err(ConfigError::of_setting("silo.store", cause).into());
            }
            // The program's own store may hold the same directory, or stand in a cluster's way.
            self.store = None;
        }
        let builder = with_values(self, &settings)?;
        #[cfg(feature = "cluster")]
        if cluster::is_concerned(&builder, &settings) {
            return cluster::with_postgres(builder, &settings).await;
        }
        with_store(builder, &settings)
    }
}

impl Maybe for SiloBuilder {}

fn with_values(builder: SiloBuilder, it: &Settings) -> Result<SiloBuilder, ConfigError> {
    let count = |value: Option<u32>| value.map(|value| value as usize);
    let builder = builder
        .maybe(it.device, SiloBuilder::device)
        .maybe(it.timeout, SiloBuilder::timeout)
        .maybe(it.stall_timeout, SiloBuilder::stall_timeout)
        .maybe(it.turn_limit, SiloBuilder::turn_limit)
        .maybe(count(it.threads), SiloBuilder::threads)
        .maybe(count(it.mailbox), SiloBuilder::mailbox)
        .maybe(count(it.max_interleaved), SiloBuilder::max_interleaved)
        .maybe(count(it.max_activations), SiloBuilder::max_activations)
        .maybe(count(it.max_timers), SiloBuilder::max_timers)
        .maybe(it.queue_bytes, SiloBuilder::queue_bytes)
        .maybe(it.spill_bytes, SiloBuilder::spill_bytes)
        .maybe(it.outbox_bytes, SiloBuilder::outbox_bytes)
        .maybe(it.dead_letter_bytes, SiloBuilder::dead_letter_bytes)
        .maybe(it.step_bytes, SiloBuilder::step_bytes)
        .maybe(it.fall_back_to_cpu, SiloBuilder::set_fall_back)
        .maybe(it.metrics_every, SiloBuilder::metrics_every);
    if it.checkpoint_every.is_some() && builder.has_tagged_checkpoints() {
        let cause = "would undo this program's `tagged_checkpoints`; leave it out";
        return Err(ConfigError::of_setting("silo.checkpoint_every", cause));
    }
    let builder = builder.maybe(it.checkpoint_every, SiloBuilder::checkpoint_every);

    #[cfg(feature = "prometheus")]
    let builder = builder.maybe(it.prometheus.as_ref(), SiloBuilder::prometheus);
    #[cfg(feature = "dashboard")]
    let builder = builder.maybe(it.dashboard.as_ref(), SiloBuilder::dashboard);
    for setting in it.given() {
        let feature = match setting {
            "silo.prometheus" if !cfg!(feature = "prometheus") => "prometheus",
            "silo.dashboard" if !cfg!(feature = "dashboard") => "dashboard",
            _ if setting.starts_with("cluster.") && !cfg!(feature = "cluster") => "cluster",
            _ => continue,
        };
        return Err(needs_feature(setting, feature));
    }
    Ok(builder)
}

fn with_store(builder: SiloBuilder, it: &Settings) -> Result<SiloBuilder, StartError> {
    match &it.store {
        None => Ok(builder),
        Some(url) if DiskStore::names_a_database(url) => {
            Err(needs_feature("silo.store", "cluster").into())
        }
        Some(directory) => Ok(builder.store(DiskStore::open(directory)?)),
    }
}

fn needs_feature(setting: &str, feature: &str) -> ConfigError {
    ConfigError::of_setting(setting, format!("needs a build with warpgrain's `{feature}` feature"))
}
