package rbac

func consoleGrants() []Grant {
	watch, edit := of("list", "watch"), of("get", "list", "create", "patch", "delete")
	return []Grant{
		{Name: "tenon:console", Role: Console, Scope: Cluster, Rules: []Rule{
			{Verbs: watch, Resources: of("namespaces"),
				Why: "Knows each tenant's owner and phase"},
			{Verbs: of("create", "patch"), Resources: of("namespaces"),
				Why: "Makes a tenant at its first sign-in or for the operator, " +
					"and records the owner of one from the earlier console"},
		}},
		{Name: "tenon:routers", Role: Console, Scope: Release, Rules: []Rule{
			{Verbs: watch, Resources: of("pods"),
				Why: "Finds the ready routers, to wait until each has a change"},
			plansRule(),
		}},
		{Name: ConsoleRole, Role: Console, Scope: Tenant, Binding: ConsoleBinding, Rules: []Rule{
			{Verbs: edit, Group: fission, Resources: of("functions", "httptriggers", "packages", "timetriggers"),
				Why: "Deploys the tenant's functions"},
			{Verbs: edit, Group: fission, Resources: of("functionversions"),
				Why: "Keeps their revisions"},
			{Verbs: edit, Group: fission, Resources: of("canaryconfigs", "functionaliases"),
				Why: "Keeps their stages and roll-outs"},
			{Verbs: of("list"), Group: fission, Resources: of("kuberneteswatchtriggers", "messagequeuetriggers"),
				Why: "Checks that no trigger names a revision that it deletes to make room"},
			{Verbs: of("get", "list", "create"), Group: fission, Resources: of("environments"),
				Why: "Makes a language's environment when it is first needed"},
			{Verbs: append(edit, "update"), Group: tenon, Resources: of("functionsettings"),
				Why: "Keeps their visibility, and their stages' variables"},
			{Verbs: of("get", "list", "create", "delete"), Group: tenon, Resources: of("apikeys"),
				Why: "Checks, makes and revokes API keys"},
			{Verbs: of("list"), Resources: of("resourcequotas"),
				Why: "Shows each quota's limit and use, whoever made it"},
			{Verbs: of("create"), Resources: of("secrets"),
				Why: "Makes the one Secret that holds the tenant's secrets"},
			{Verbs: of("get", "update"), Resources: of("secrets"), Names: of(ConsoleSecret),
				Why: "Sets and deletes those"},
		}},
	}
}
