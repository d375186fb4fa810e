//! The two forms of libpq's connection strings: a URL, and `NAME=VALUE` pairs.
//!
//! Any part of a malformed string may be a part of its password, so no error quotes one.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// Each value by its name. As in libpq, the last value of a name counts, and an empty one is none.
#[derive(Default)]
pub struct Parameters(BTreeMap<String, Vec<u8>>);

const FORMS: &str = "must look like postgres://USER:PASSWORD@HOST/DATABASE, \
    or like host=HOST user=USER password='PASSWORD' dbname=DATABASE";

impl Parameters {
    /// An error goes on from "its URL".
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut all = Self::default();
        match ["postgres://", "postgresql://"].iter().find_map(|it| text.strip_prefix(it)) {
            Some(rest) => all.read_url(rest)?,
            None => all.read_pairs(text)?,
        }
        all.0.retain(|_, value| !value.is_empty());
        Ok(all)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Sets a parameter that has no value yet.
    pub fn default_to(&mut self, name: &str, value: &str) {
        if !value.is_empty() {
            self.0.entry(name.to_owned()).or_insert_with(|| value.into());
        }
    }

    pub fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    pub fn take(&mut self, name: &str) -> Result<Option<String>, String> {
        let text = self.take_bytes(name).map(String::from_utf8).transpose();
        text.map_err(|_| format!("has a `{name}` that is not UTF-8"))
    }

    /// A list with commas, whose entries may be empty.
    pub fn take_list(&mut self, name: &str) -> Result<Vec<String>, String> {
        let list = self.take(name)?;
        Ok(list.iter().flat_map(|list| list.split(',')).map(|it| it.trim().to_owned()).collect())
    }

    /// None also for 0 and less, which ask for the default.
    pub fn take_positive(&mut self, name: &str) -> Result<Option<u32>, String> {
        let number = self.take(name)?.map(|text| text.trim().parse::<i32>()).transpose();
        let number = number.map_err(|_| format!("needs a whole number for `{name}`"))?;
        Ok(number.filter(|number| *number > 0).map(i32::unsigned_abs))
    }

    /// `why` says why other values are refused, if that is not plain.
    pub fn take_choice(
        &mut self,
        name: &str,
        choices: &[&'static str],
        why: &str,
    ) -> Result<Option<&'static str>, String> {
        let Some(value) = self.take(name)? else { return Ok(None) };
        let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&value));
        let refusal = || format!("needs `{name}` to be {}{why}", choices.join(" or "));
        choice.copied().map(Some).ok_or_else(refusal)
    }

    /// The name of a parameter that has not been taken.
    pub fn left_over(&self) -> Option<&str> {
        self.0.keys().next().map(String::as_str)
    }

    fn set(&mut self, name: &str, value: Vec<u8>) -> Result<(), String> {
        if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_') {
            return Err(FORMS.into());
        }
        if name == "cluster" && value.is_empty() {
            return Err(super::bad_cluster_name());
        }
        self.0.insert(name.to_owned(), value);
        Ok(())
    }

    fn read_url(&mut self, url: &str) -> Result<(), String> {
        let decode = |text: &str| percent_decode_str(text).collect::<Vec<u8>>();
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if query.contains('@') && !base.contains('/') {
            return Err("has an @ after a ?; write them as %40 and %3F in values".into());
        }
        // A password may hold a plain @, or a plain /.
        let authority = base.split_once('/').map_or(base, |(authority, _)| authority);
        let (login, place) = match authority.rfind('@').or_else(|| base.find('@')) {
            Some(at) => (&base[..at], &base[at + 1..]),
            None => ("", base),
        };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        self.set("user", decode(user))?;
        self.set("password", decode(password))?;
        self.set("host", decode(&hosts.join(",")))?;
        self.set("port", decode(&ports.join(",")))?;
        self.set("dbname", decode(database))?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').ok_or("has a parameter without =")? {
                // The form that JDBC's URLs have.
                ("ssl", "true") => self.set("sslmode", "require".into())?,
                (name, value) => self.set(name, decode(value))?,
            }
        }
        Ok(())
    }

    fn read_pairs(&mut self, text: &str) -> Result<(), String> {
        let mut rest = text.trim();
        loop {
            let (name, after) = rest.split_once('=').ok_or(FORMS)?;
            let (value, after) = value_of_pair(after.trim_start())?;
            self.set(name.trim_end(), value.into())?;
            rest = after.trim_start();
            if rest.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Splits `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// Reads up to a blank, or from one single quote to the next, and gives the rest too. A backslash
/// escapes either.
fn value_of_pair(text: &str) -> Result<(String, &str), String> {
    let quoted = text.strip_prefix('\'');
    let (mut text, mut value) = (quoted.unwrap_or(text).chars(), String::new());
    loop {
        match text.next() {
            None if quoted.is_some() => return Err("has a quote that is not closed".into()),
            None => break,
            Some('\'') if quoted.is_some() => break,
            Some(blank) if blank.is_whitespace() && quoted.is_none() => break,
            Some('\\') => value.extend(text.next()),
            Some(other) => value.push(other),
        }
    }
    Ok((value, text.as_str()))
}
