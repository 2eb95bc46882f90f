//! The system calls that a sandbox refuses: those that reach past its namespaces or into rarely used
//! parts of the kernel. Compilers, test runners and debuggers need none of them.

use std::{collections::BTreeMap, sync::LazyLock};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

const REFUSED: [libc::c_long; 26] = [
    libc::SYS_acct,
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_delete_module,
    libc::SYS_finit_module,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_init_module,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_kexec_load,
    libc::SYS_keyctl,
    libc::SYS_mount,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_perf_event_open,
    libc::SYS_pivot_root,
    libc::SYS_quotactl,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_umount2,
    libc::SYS_userfaultfd,
];
/// Set in the numbers of x86-64's second calling convention, which would bypass the list.
const X32_BIT: u32 = 0x4000_0000;

/// The filter as bubblewrap reads it, or why this processor has none.
pub(super) fn filter() -> Result<&'static [u8], &'static BackendError> {
    static FILTER: LazyLock<Result<Vec<u8>, BackendError>> = LazyLock::new(compile);
    FILTER.as_deref()
}

fn compile() -> Result<Vec<u8>, BackendError> {
    let when = |argument, test, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?])
    };
    let new_user = libc::CLONE_NEWUSER as u64;
    let mut rules: BTreeMap<_, _> = REFUSED.into_iter().map(|call| (call, Vec::new())).collect();
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        rules.insert(call, vec![when(0, SeccompCmpOp::MaskedEq(new_user), new_user)?]);
    }
    // A network namespace does not hold back a virtual machine's sockets to its host.
    rules.insert(libc::SYS_socket, vec![when(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?]);
    let terminal_input =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| when(1, SeccompCmpOp::Eq, request as _));
    rules.insert(libc::SYS_ioctl, terminal_input.into_iter().collect::<Result<_, _>>()?);

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    let program = unknown_calls().into_iter().chain(BpfProgram::try_from(filter)?);
    Ok(program
        .flat_map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())
        .collect())
}

/// Answers "no such call" to x32 and to `clone3`, whose flags a filter cannot read. Libraries then use `clone`.
fn unknown_calls() -> [sock_filter; 4] {
    let step = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, 1, 0, X32_BIT),
        step(libc::BPF_JMP | libc::BPF_JEQ, 0, 1, libc::SYS_clone3 as u32),
        step(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}
