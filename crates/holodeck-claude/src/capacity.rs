//! How many subprocesses may run at once.

use holodeck_core::agent::ClaudeSettings;

const DEFAULT_SESSION_MIB: u32 = 500;
const DEFAULT_SESSIONS: usize = 50;

/// Of this process's cgroup, in bytes.
pub(crate) fn memory_limit() -> Option<u64> {
    let limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?;
    limit.trim().parse().ok()
}

pub(crate) fn sessions_at_once(settings: &ClaudeSettings, memory_limit: Option<u64>) -> usize {
    let each_mib = settings.session_memory_estimate_mib;
    let each = u64::from(each_mib.unwrap_or(DEFAULT_SESSION_MIB)) << 20;
    let by_memory = memory_limit.and_then(|limit| usize::try_from(limit.checked_div(each)?).ok());
    let written = settings.max_concurrent_sessions.map(|it| it as usize);
    written.or(by_memory).unwrap_or(DEFAULT_SESSIONS).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_limit_is_shared_out_unless_a_number_is_given() {
        for (settings, limit_mib, sessions) in [
            ("{}", Some(1000), 2),
            ("session_memory_estimate_mib: 100", Some(1000), 10),
            ("session_memory_estimate_mib: 2000", Some(1000), 1),
            ("session_memory_estimate_mib: 100", None, 50),
            ("max_concurrent_sessions: 7", Some(1000), 7),
        ] {
            let settings = holodeck_core::from_yaml(settings, &Default::default()).unwrap();
            assert_eq!(
                sessions_at_once(&settings, limit_mib.map(|mib: u64| mib << 20)),
                sessions
            );
        }
    }
}
