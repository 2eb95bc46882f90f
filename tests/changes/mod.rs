//! Pull requests, tools, policy, approvals, budgets and the audit.
