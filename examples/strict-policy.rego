# A stricter policy than the built-in one, which it replaces whole.
package hopgate

default decision := "allow"

decision := "deny" if {
	count(denials) > 0
} else := "ask" if {
	count(questions) > 0
}

reason := concat(" ", sort(denials)) if {
	count(denials) > 0
} else := concat(" ", sort(questions)) if {
	count(questions) > 0
}

denials contains "Only HTTPS leaves the sandbox." if {
	input.action == "egress"
	input.detail.port != 443
}

denials contains "Agents do not publish packages." if {
	input.action == "command"
	regex.match(`\b(cargo|npm) publish\b`, input.detail.command)
}

denials contains "The CI client's chains are one hop long." if {
	input.action == "task"
	input.client == "ci"
	input.hop > 1
}

denials contains "A merge needs a passed check, with no test weakened." if {
	input.action == "merge"
	check := input.detail.check
	"failed" in {check.head, check.baseTestsOnHead}
}

questions contains "A person approves every merge." if input.action == "merge"

questions contains "A person reads every database migration." if {
	input.action == "push"
	some path in input.detail.files
	contains(path, "migrations/")
}

questions contains "A stranger wrote the text behind this." if {
	input.untrusted
	input.action in {"push", "tool", "command"}
}
