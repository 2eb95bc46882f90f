//! The rules of hopgate: admission, lifecycle, hops, budgets and approvals.
