//! Rooms number their lines and publish them. Users subscribe to rooms, and pass what they hear on to
//! their inboxes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warpgrain::{CallError, Context, Topic, grain};

#[derive(Serialize, Deserialize)]
pub struct Line {
    room: String,
    /// Counts the room's lines from 1.
    number: u64,
    user: String,
    text: String,
}

fn room(name: &str) -> Topic<Line> {
    Topic::named(format!("room.{name}"))
}

pub fn inbox(user: &str) -> Topic<Line> {
    Topic::named(format!("inbox.{user}"))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Room {
    lines: u64,
}

#[grain(durable, key = String)]
impl Room {
    /// Gives the line's number.
    pub async fn say(
        &mut self,
        user: String,
        text: String,
        cx: &Context<Self>,
    ) -> Result<u64, CallError> {
        let line = Line { room: cx.key().clone(), number: self.lines + 1, user, text };
        cx.topic(room(cx.key())).publish(line).await?;
        self.lines += 1;
        Ok(self.lines)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct User {
    rooms: BTreeSet<String>,
}

#[grain(durable, key = String)]
impl User {
    pub fn join(&mut self, name: String, cx: &Context<Self>) -> Result<(), String> {
        cx.subscribe(room(&name), Self::HEAR).map_err(|error| error.to_string())?;
        self.rooms.insert(name);
        Ok(())
    }

    pub fn leave(&mut self, name: String, cx: &Context<Self>) -> Result<(), String> {
        self.rooms.remove(&name);
        cx.unsubscribe(room(&name), Self::HEAR).map_err(|error| error.to_string())
    }

    pub fn rooms(&self) -> BTreeSet<String> {
        self.rooms.clone()
    }

    async fn hear(&self, line: Line, cx: &Context<Self>) {
        if self.rooms.contains(&line.room) {
            cx.topic(inbox(cx.key())).publish(line).await.expect("the room could publish it");
        }
    }
}
