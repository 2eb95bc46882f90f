# hopgate's built-in policy. Copy it, change it, and name the copy as `policy` in the config.
#
# `decision` is "allow", "deny" or "ask". No decision, or an error, is a denial.
# docs/policy.md lists what `input` holds for each action.
package hopgate

default decision := "allow"

decision := "deny" if {
	lacks_check
} else := "ask" if {
	reason
}

# `detail.check` is there only where the repository has a `[check]`.
lacks_check if {
	input.action == "merge"
	input.detail.check.head != "passed"
}

reason := "The check has not passed on this head." if {
	lacks_check
} else := "A person approves every merge." if {
	input.action == "merge"
} else := "The change touches CI workflow files." if {
	input.action == "push"
	count(input.detail.ci_files) > 0
} else := "A stranger wrote the text behind this change." if {
	input.action == "push"
	input.untrusted
} else := "A stranger wrote the text behind this write to memory." if {
	writes_memory
	input.untrusted
} else := "Every client's agents read the fleet-wide memory." if {
	writes_memory
	input.detail.arguments.fleet == true
}

writes_memory if {
	input.action == "tool"
	startswith(input.detail.tool, "memory_")
	not input.detail.tool in {"memory_search", "memory_facts"}
}
