//! What the builder was told about storing resident grains.

use std::time::Duration;

use warpgrain_bridge::GrainType;
use warpgrain_bridge::resident::Durability;

use super::limits::{CHECKPOINT_PERIOD, LONGEST_NAME};
use super::schema::Schema;
use crate::error::StartError;

pub(crate) struct Policy {
    /// Every type that was added with options.
    pub types: Vec<(Durability, Schema)>,
    /// None if only the user takes checkpoints, with tags.
    pub period: Option<Duration>,
    pub fall_back: bool,
    pub paused: bool,
    /// Whether the silo has only the shards that a cluster gives it.
    #[cfg(feature = "cluster")]
    pub in_cluster: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            types: Vec::new(),
            period: Some(CHECKPOINT_PERIOD),
            fall_back: false,
            paused: false,
            #[cfg(feature = "cluster")]
            in_cluster: false,
        }
    }
}

impl Policy {
    /// The volatile types that expire, each with its `expire`.
    pub fn expiring_volatile(&self) -> impl Iterator<Item = (GrainType, Duration)> {
        let volatile =
            self.types.iter().filter(|(durability, _)| *durability == Durability::Volatile);
        volatile.filter_map(|(_, schema)| Some((schema.grain, schema.expiry?)))
    }

    pub fn stored(&self) -> impl Iterator<Item = &Schema> {
        self.types.iter().filter(|it| it.0 != Durability::Volatile).map(|(_, schema)| schema)
    }

    /// The stored name and the durability of a type that was added with options.
    pub fn options_of(&self, grain: warpgrain_bridge::GrainType) -> Option<(String, Durability)> {
        let (durability, schema) = self.types.iter().find(|it| it.1.grain.state == grain.state)?;
        Some((schema.name.clone(), *durability))
    }

    pub fn check(&self, has_store: bool) -> Result<(), StartError> {
        let refuse = |why: String| Err(StartError::Options(why));
        for (place, (durability, schema)) in self.types.iter().enumerate() {
            let (grain, version) = (schema.grain.name, schema.stamp.version);
            if self.types[..place].iter().any(|(_, it)| it.grain.state == schema.grain.state) {
                return Err(StartError::Duplicate(grain));
            }
            if *durability == Durability::Volatile {
                continue;
            }
            if !has_store {
                return Err(StartError::NoStore(grain));
            }
            if !(1..=LONGEST_NAME).contains(&schema.name.len()) {
                return refuse(format!(
                    "the `name` of {grain} must have 1 to {LONGEST_NAME} bytes"
                ));
            }
            if self.stored().filter(|other| other.name == schema.name).count() > 1 {
                let name = &schema.name;
                return refuse(format!(
                    "two types are stored as `{name}`; give one another `name`"
                ));
            }
            if let Some(late) = schema.migrations.iter().find(|it| it.version >= version) {
                let from = late.version;
                return refuse(format!(
                    "{grain} has version {version}, and migrates from {from}; raise its `version`"
                ));
            }
            if schema.expiry.is_some() && self.period.is_none() {
                return refuse(format!(
                    "{grain} expires, so its state would not be that of the tags of \
         `tagged_checkpoints`; leave out `expire`"
                ));
            }
            if *durability == Durability::Durable && self.period.is_none() {
                return refuse(format!(
                    "{grain} is durable, so its state would outrun the tags of \
                     `tagged_checkpoints`; make it checkpointed"
                ));
            }
        }
        #[cfg(feature = "cluster")]
        if self.in_cluster && (self.fall_back || self.period.is_none()) {
            return refuse(
                "a cluster has neither `tagged_checkpoints` nor `fall_back_to_cpu`: its nodes are \
                 stored apart, and one whose GPU fails leaves its grains to the others"
                    .to_owned(),
            );
        }
        if self.fall_back && self.period.is_none() {
            return refuse(
                "`fall_back_to_cpu` would take the grains back to an earlier tag unnoticed; with \
                 `tagged_checkpoints`, start a new silo after a failure, and go on from its tag"
                    .to_owned(),
            );
        }
        Ok(())
    }
}
