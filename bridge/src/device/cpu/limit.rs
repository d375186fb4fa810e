//! How much of the host's memory the process may use.

use std::path::{Path, PathBuf};

/// The least of the installed memory and the limits of the process's cgroups, in bytes.
pub(super) fn of_process() -> Option<usize> {
    least(|path| std::fs::read_to_string(path).unwrap_or_default())
}

fn least(read: impl Fn(&Path) -> String) -> Option<usize> {
    let installed = read(Path::new("/proc/meminfo")).lines().find_map(|line| {
        let kibibytes = line.strip_prefix("MemTotal:")?.trim_end_matches("kB").trim();
        kibibytes.parse::<usize>().ok()?.checked_mul(1024)
    });
    let groups = read(Path::new("/proc/self/cgroup"));
    let mounts = read(Path::new("/proc/self/mountinfo"));
    let files = mounts.lines().filter_map(|mount| limit_files(mount, &groups)).flatten();
    // No limit is the word `max`, or a number beyond any memory.
    files.filter_map(|file| read(&file).trim().parse().ok()).chain(installed).min()
}

/// If `mount` is a hierarchy that limits memory, the limit's file for the process's cgroup and for
/// each one above it. systemd puts a limit on a service, or on a slice further up.
fn limit_files(mount: &str, groups: &str) -> Option<Vec<PathBuf>> {
    let (place, system) = mount.split_once(" - ")?;
    let [_, _, _, root, point, ..] = place.split(' ').collect::<Vec<_>>()[..] else { return None };
    let (controller, file) = match system.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => ("", "memory.max"),
        ["cgroup", _, options] if options.split(',').any(|it| it == "memory") => {
            ("memory", "memory.limit_in_bytes")
        }
        _ => return None,
    };
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|it| it == controller).then_some(Path::new(group))
    })?;
    // A container has only its own part of the hierarchy mounted.
    let below = group.strip_prefix(unescaped(root)).unwrap_or(Path::new(""));
    Some(below.ancestors().map(|group| unescaped(point).join(group).join(file)).collect())
}

/// A path as the list of mounts writes it. systemd's names often have a backslash.
fn unescaped(path: &str) -> PathBuf {
    path.replace("\\040", " ").replace("\\134", "\\").into()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const INSTALLED: usize = 8 << 30;
    const UNIFIED: &str = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    fn limit(groups: &str, mounts: &str, limits: &[(&str, &str)]) -> usize {
        let system = [
            ("/proc/meminfo", "MemTotal:        8388608 kB\nMemFree:  5 kB\n"),
            ("/proc/self/cgroup", groups),
            ("/proc/self/mountinfo", mounts),
        ];
        let read = |path: &Path| {
            let file = system.iter().chain(limits).find(|file| Path::new(file.0) == path);
            file.map(|file| file.1.to_owned()).unwrap_or_default()
        };
        least(read).unwrap()
    }

    #[test]
    fn a_service_has_the_least_limit_on_the_way_to_the_root() {
        let service = "/sys/fs/cgroup/app.slice/silo.service/memory.max";
        let slice = "/sys/fs/cgroup/app.slice/memory.max";
        let other = "/sys/fs/cgroup/app.slice/other.service/memory.max";
        let of = |limits| limit("0::/app.slice/silo.service\n", UNIFIED, limits);
        let cases = [
            ([(service, "3000\n"), (slice, "max\n")], 3000),
            ([(service, "3000\n"), (slice, "2000\n")], 2000),
            ([(service, "max\n"), (other, "1000\n")], INSTALLED),
        ];
        for (limits, expected) in &cases {
            assert_eq!(of(limits), *expected);
        }
    }

    #[test]
    fn a_container_with_its_own_namespace_has_the_limit_at_the_root() {
        assert_eq!(limit("0::/\n", UNIFIED, &[("/sys/fs/cgroup/memory.max", "4000\n")]), 4000);
    }

    #[test]
    fn version_1_is_read_on_a_host_and_in_a_container() {
        let groups = "5:cpu,cpuacct:/other\n4:memory:/docker/a\\x2db\n0::/\n";
        let mount = |root| format!("40 36 0:36 {root} /cg/memory rw - cgroup cgroup rw,memory");
        let on_host = [
            ("/cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("/cg/memory/docker/a\\x2db/memory.limit_in_bytes", "5000\n"),
        ];
        assert_eq!(limit(groups, &mount("/"), &on_host), 5000);
        assert_eq!(limit(groups, &mount("/"), &on_host[..1]), INSTALLED);
        let inside = [("/cg/memory/memory.limit_in_bytes", "6000\n")];
        assert_eq!(limit(groups, &mount("/docker/a\\134x2db"), &inside), 6000);
    }
}
