#compdef cordon

# BEGIN GENERATED from userspace/cli/command_table.c by `make generated`. Do not edit.
_cordon_shipped() {
	shipped=(caches cargo claude-code codex credentials default gemini-cli github go gradle maven mcp-server npm pnpm pypi uv yarn)
}

_cordon_commands() {
	local -a subcommands=(
		'run:run a command in a new sandbox'
		'start:make a sandbox that lasts, and print its id'
		'exec:run a command in an existing sandbox'
		'diff:show an ephemeral sandbox'\''s changes'
		'apply:carry an ephemeral sandbox'\''s changes to the host'
		'snapshot:mark an ephemeral sandbox'\''s files'
		'restore:take an ephemeral sandbox'\''s files back to a snapshot'
		'mcp:serve one sandbox to an agent, by the Model Context Protocol'
		'check:validate policies and print their rules'
		'explain:say whether a policy allows something, and why'
		'learn:run a command, and write the policy that it needed'
		'tighten:drop the network allowances that audit logs never used'
		'import:turn sandbox-runtime'\''s or Claude Code'\''s settings into a policy'
		'status:list sandboxes, attached policies and counters'
		'log:show audit events'
		'stop:end a sandbox'
		'grant:widen a running sandbox, or a project'\''s later runs'
		'revoke:take a grant back'
		'watch:show refusals as they come, and answer them with one key'
		'trust:let the project'\''s .cordon.yaml count'
		'why:inside a sandbox: say what it has refused'
		'daemon:serve run for all users, and attach policies to cgroups'
		'reload:apply changes to the attached policies'
		'doctor:say whether this host can enforce policies'
		'unload:remove cordon from the kernel'
	)
	_describe command subcommands
}

# Sets the caller's array `specs` to what _arguments needs for command $1.
_cordon_specs() {
	case $1 in
	run) specs=(
		'*'{-p+,--policy=}'[merge this policy; with none, default is used]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--deny=[refuse reading and writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--mode=[enforce, or audit to log what would be refused and protect only cordon itself]:MODE:(enforce audit)'
		'--backend=[what enforces the policy: bpf, rootless, or auto for the first of them that can]:NAME:(auto bpf rootless)'
		'--isolation=[what answers system calls: the host, gvisor, or the guest kernel of a microvm]:KERNEL:(host gvisor microvm)'
		'--kernel=[boot a microVM from this image, in place of the host'\''s]:FILE:_files'
		'--root[in a microVM, be root on a throw-away system]'
		'--time=[limit the run'\''s time, as in 30m, or none]:DURATION:(none)'
		'--memory=[limit memory, as in 4G or 75% of the host'\''s, or none]:SIZE:(none)'
		'--cpu=[limit CPU use, as in 200% for two CPUs, or none]:PERCENT:(none)'
		'--pids=[limit processes and threads, or none]:NUMBER:(none)'
		'--io=[limit reading and writing on each disk, as in 50M/s, or none]:RATE:(none)'
		'--iops=[limit reads and writes a second on each disk, or none]:NUMBER:(none)'
		'--ephemeral[send writes to overlays, which are discarded when the run ends]'
		'--ask[let a connection to an unlisted name wait for an answer in cordon watch]'
		'--ignore-project[leave out the project'\''s saved grants and its .cordon.yaml]'
		'--hide-metadata[have stat fail beneath a denied directory on the rootless back end too, which is slow]'
		'--export=[save an ephemeral run'\''s changes to the project in FILE, as a patch]:FILE:_files'
		'--audit=[append events to FILE as JSON lines]:FILE:_files'
		'--user=[run as USER, for root only; under sudo the default is whoever invoked it]:USER:_users'
		'(-q --quiet)'{-q,--quiet}'[print no summary, and no warning about readable secrets]'
		'--name=[give the sandbox a name, which serves wherever its id does]:NAME: '
		'--cwd=[work in DIR]:DIR:_files -/'
		'--env=[set a variable, or pass the caller'\''s on]:NAME[=VALUE]: '
		'--result=[write the status, the refusals and the usage to FILE, as one JSON object]:FILE:_files'
		'--keep[keep an ephemeral sandbox'\''s changes after its end, for diff and apply]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:COMMAND:_command_names -e'
		'*::argument:_normal'
		) ;;
	start) specs=(
		'*'{-p+,--policy=}'[merge this policy; with none, default is used]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--deny=[refuse reading and writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--mode=[enforce, or audit to log what would be refused and protect only cordon itself]:MODE:(enforce audit)'
		'--backend=[what enforces the policy: bpf, rootless, or auto for the first of them that can]:NAME:(auto bpf rootless)'
		'--isolation=[what answers system calls: the host, gvisor, or the guest kernel of a microvm]:KERNEL:(host gvisor microvm)'
		'--kernel=[boot a microVM from this image, in place of the host'\''s]:FILE:_files'
		'--root[in a microVM, be root on a throw-away system]'
		'--time=[limit the run'\''s time, as in 30m, or none]:DURATION:(none)'
		'--memory=[limit memory, as in 4G or 75% of the host'\''s, or none]:SIZE:(none)'
		'--cpu=[limit CPU use, as in 200% for two CPUs, or none]:PERCENT:(none)'
		'--pids=[limit processes and threads, or none]:NUMBER:(none)'
		'--io=[limit reading and writing on each disk, as in 50M/s, or none]:RATE:(none)'
		'--iops=[limit reads and writes a second on each disk, or none]:NUMBER:(none)'
		'--ephemeral[send writes to overlays, which are discarded when the run ends]'
		'--ask[let a connection to an unlisted name wait for an answer in cordon watch]'
		'--ignore-project[leave out the project'\''s saved grants and its .cordon.yaml]'
		'--hide-metadata[have stat fail beneath a denied directory on the rootless back end too, which is slow]'
		'--export=[save an ephemeral run'\''s changes to the project in FILE, as a patch]:FILE:_files'
		'--audit=[append events to FILE as JSON lines]:FILE:_files'
		'--user=[run as USER, for root only; under sudo the default is whoever invoked it]:USER:_users'
		'(-q --quiet)'{-q,--quiet}'[print no summary, and no warning about readable secrets]'
		'--name=[give the sandbox a name, which serves wherever its id does]:NAME: '
		'--cwd=[work in DIR]:DIR:_files -/'
		'--env=[set a variable, or pass the caller'\''s on]:NAME[=VALUE]: '
		'--while-pid=[end the sandbox when this process ends]:PID: '
		'--keep[keep an ephemeral sandbox'\''s changes after its end, for diff and apply]'
		'--json[print one JSON object]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	exec) specs=(
		'--cwd=[work in DIR]:DIR:_files -/'
		'--env=[set a variable, or pass the caller'\''s on]:NAME[=VALUE]: '
		'--result=[write the status, the refusals and the usage to FILE, as one JSON object]:FILE:_files'
		'--time=[limit the command'\''s time, as in 90s]:DURATION:(none)'
		'(-q --quiet)'{-q,--quiet}'[do not say what was refused]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:ID:{_cordon_ids SANDBOX}'
		'(-)*:COMMAND:_command_names -e'
		) ;;
	diff) specs=(
		'--json[print one JSON object]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'1:ID:{_cordon_ids SANDBOX}'
		'*:PATH:_files'
		) ;;
	apply) specs=(
		'--json[print one JSON object]'
		'--force[overwrite what the host has changed too, and skip what cannot be read]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'1:ID:{_cordon_ids SANDBOX}'
		'*:PATH:_files'
		) ;;
	snapshot) specs=(
		'--json[print one JSON object]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'1:ID:{_cordon_ids SANDBOX}'
		) ;;
	restore) specs=(
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:ID:{_cordon_ids SANDBOX}'
		'(-)2:SNAPSHOT: '
		) ;;
	mcp) specs=(
		'*'{-p+,--policy=}'[merge this policy; with none, default is used]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--deny=[refuse reading and writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--mode=[enforce, or audit to log what would be refused and protect only cordon itself]:MODE:(enforce audit)'
		'--backend=[what enforces the policy: bpf, rootless, or auto for the first of them that can]:NAME:(auto bpf rootless)'
		'--isolation=[what answers system calls: the host, gvisor, or the guest kernel of a microvm]:KERNEL:(host gvisor microvm)'
		'--kernel=[boot a microVM from this image, in place of the host'\''s]:FILE:_files'
		'--root[in a microVM, be root on a throw-away system]'
		'--time=[limit the run'\''s time, as in 30m, or none]:DURATION:(none)'
		'--memory=[limit memory, as in 4G or 75% of the host'\''s, or none]:SIZE:(none)'
		'--cpu=[limit CPU use, as in 200% for two CPUs, or none]:PERCENT:(none)'
		'--pids=[limit processes and threads, or none]:NUMBER:(none)'
		'--io=[limit reading and writing on each disk, as in 50M/s, or none]:RATE:(none)'
		'--iops=[limit reads and writes a second on each disk, or none]:NUMBER:(none)'
		'--ephemeral[send writes to overlays, which are discarded when the run ends]'
		'--ask[let a connection to an unlisted name wait for an answer in cordon watch]'
		'--ignore-project[leave out the project'\''s saved grants and its .cordon.yaml]'
		'--hide-metadata[have stat fail beneath a denied directory on the rootless back end too, which is slow]'
		'--export=[save an ephemeral run'\''s changes to the project in FILE, as a patch]:FILE:_files'
		'--audit=[append events to FILE as JSON lines]:FILE:_files'
		'--user=[run as USER, for root only; under sudo the default is whoever invoked it]:USER:_users'
		'(-q --quiet)'{-q,--quiet}'[print no summary, and no warning about readable secrets]'
		'--name=[give the sandbox a name, which serves wherever its id does]:NAME: '
		'--cwd=[work in DIR]:DIR:_files -/'
		'--env=[set a variable, or pass the caller'\''s on]:NAME[=VALUE]: '
		'--keep[keep an ephemeral sandbox'\''s changes after its end, for diff and apply]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	check) specs=(
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)*:POLICY:_cordon_policies'
		) ;;
	explain) specs=(
		'*'{-p+,--policy=}'[merge this policy; with none, default is used]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--deny=[refuse reading and writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--mode=[enforce, or audit to log what would be refused and protect only cordon itself]:MODE:(enforce audit)'
		'--ignore-project[leave out the project'\''s saved grants and its .cordon.yaml]'
		'--user=[run as USER, for root only; under sudo the default is whoever invoked it]:USER:_users'
		'( --json)--json[print one JSON object]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:ACTION:(read write connect)'
		'(-)2:TARGET:_files'
		) ;;
	learn) specs=(
		'*'{-p+,--policy=}'[merge this policy; with none, default is used]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--deny=[refuse reading and writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--mode=[enforce, or audit to log what would be refused and protect only cordon itself]:MODE:(enforce audit)'
		'--backend=[what enforces the policy: bpf, rootless, or auto for the first of them that can]:NAME:(auto bpf rootless)'
		'--isolation=[what answers system calls: the host, gvisor, or the guest kernel of a microvm]:KERNEL:(host gvisor microvm)'
		'--kernel=[boot a microVM from this image, in place of the host'\''s]:FILE:_files'
		'--root[in a microVM, be root on a throw-away system]'
		'--time=[limit the run'\''s time, as in 30m, or none]:DURATION:(none)'
		'--memory=[limit memory, as in 4G or 75% of the host'\''s, or none]:SIZE:(none)'
		'--cpu=[limit CPU use, as in 200% for two CPUs, or none]:PERCENT:(none)'
		'--pids=[limit processes and threads, or none]:NUMBER:(none)'
		'--io=[limit reading and writing on each disk, as in 50M/s, or none]:RATE:(none)'
		'--iops=[limit reads and writes a second on each disk, or none]:NUMBER:(none)'
		'--ephemeral[send writes to overlays, which are discarded when the run ends]'
		'--ignore-project[leave out the project'\''s saved grants and its .cordon.yaml]'
		'--hide-metadata[have stat fail beneath a denied directory on the rootless back end too, which is slow]'
		'--export=[save an ephemeral run'\''s changes to the project in FILE, as a patch]:FILE:_files'
		'--audit=[append events to FILE as JSON lines]:FILE:_files'
		'--user=[run as USER, for root only; under sudo the default is whoever invoked it]:USER:_users'
		'(-q --quiet)'{-q,--quiet}'[print no summary, and no warning about readable secrets]'
		'(-o --output)'{-o+,--output=}'[write the policy to FILE; - is the standard output]:FILE:_files'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:COMMAND:_command_names -e'
		'*::argument:_normal'
		) ;;
	tighten) specs=(
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:POLICY:_cordon_policies'
		'(-)*:LOG:_files'
		) ;;
	import) specs=(
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:FORMAT:(srt claude)'
		'(-)2:FILE:_files'
		) ;;
	status) specs=(
		'( --json --prometheus)--json[print one JSON object]'
		'( --json --prometheus)--prometheus[print metrics in Prometheus'\''s text format]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	log) specs=(
		'(-f --follow)'{-f,--follow}'[show the last ten events, and then each new one]'
		'--json[print JSON lines]'
		'--sandbox=[show only this sandbox or attached policy]:ID:{_cordon_ids "SANDBOX|ATTACHED"}'
		'*--policy=[show only the events of the policy with this name]:NAME: '
		'--user=[show only the events of this user or uid]:USER:_users'
		'--unit=[show only the events in this service, scope or slice]:UNIT: '
		'--verdict=[show only deny, would-deny or allow]:VERDICT:(deny would-deny allow)'
		'--since=[start at TIME: 10m for ten minutes ago, a local 2026-12-25 or "2026-12-25 10:00", or an event'\''s own time]:TIME: '
		'--until=[end at TIME, in the same forms]:TIME: '
		'--summary[rank the refusals by rule, by user and by target]'
		'--propose[print a policy that allows what was refused for lack of an entry]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'*:FILE:_files'
		) ;;
	stop) specs=(
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'(-)1:ID:{_cordon_ids SANDBOX}'
		) ;;
	grant) specs=(
		'*'{-p+,--policy=}'[all that this policy allows, if it restricts nothing]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--time=[limit the run'\''s time, as in 30m, or none]:DURATION:(none)'
		'--memory=[limit memory, as in 4G or 75% of the host'\''s, or none]:SIZE:(none)'
		'--cpu=[limit CPU use, as in 200% for two CPUs, or none]:PERCENT:(none)'
		'--pids=[limit processes and threads, or none]:NUMBER:(none)'
		'--io=[limit reading and writing on each disk, as in 50M/s, or none]:RATE:(none)'
		'--iops=[limit reads and writes a second on each disk, or none]:NUMBER:(none)'
		'--save[keep the grant for the project'\''s later runs]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'1:ID:{_cordon_ids SANDBOX}'
		) ;;
	revoke) specs=(
		'*'{-p+,--policy=}'[all that this policy allows, if it restricts nothing]:NAME|FILE:_cordon_policies'
		'*--read=[allow reading PATH, if the policy limits reading]:PATH:_files'
		'*--write=[allow writing PATH]:PATH:_files'
		'*--except=[exempt PATH from the deny and readonly rules]:PATH:_files'
		'*--allow=[allow connections to HOST, by default on ports 80 and 443]:HOST[\:PORT]:_hosts'
		'*--socket=[allow the use of this unix socket of the host]:PATH:_files'
		'--listen=[who may reach servers inside: none, loopback or any]:WHO:(none loopback any)'
		'--time=[limit the run'\''s time, as in 30m, or none]:DURATION:(none)'
		'--memory=[limit memory, as in 4G or 75% of the host'\''s, or none]:SIZE:(none)'
		'--cpu=[limit CPU use, as in 200% for two CPUs, or none]:PERCENT:(none)'
		'--pids=[limit processes and threads, or none]:NUMBER:(none)'
		'--io=[limit reading and writing on each disk, as in 50M/s, or none]:RATE:(none)'
		'--iops=[limit reads and writes a second on each disk, or none]:NUMBER:(none)'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		'1:ID:{_cordon_ids SANDBOX}'
		) ;;
	watch) specs=(
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	trust) specs=(
		'--remove[take the trust back]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	why) specs=(
		'( --hook --json)--hook[act as a hook of Claude Code, which adds each new refusal to a tool'\''s result]'
		'( --hook --json)--json[print one JSON object]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	daemon) specs=(
		'--audit=[append events to FILE as JSON lines]:FILE:_files'
		'--policies=[attach the policies in DIR, in place of /etc/cordon/policies.d]:DIR:_files -/'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	reload) specs=(
		'--check[change nothing; print what would change, and whom each policy would bind]'
		'--force[go on even if running processes would lose a deny policy, or you would come under one]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	doctor) specs=(
		'--backend=[what enforces the policy: bpf, rootless, or auto for the first of them that can]:NAME:(auto bpf rootless)'
		'--isolation=[what answers system calls: the host, gvisor, or the guest kernel of a microvm]:KERNEL:(host gvisor microvm)'
		'--kernel=[boot a microVM from this image, in place of the host'\''s]:FILE:_files'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	unload) specs=(
		'--force[go on even if running processes would lose a deny policy]'
		'(- : *)'{-h,--help}'[show the command'\''s help]'
		) ;;
	esac
}
# END GENERATED

_cordon_policies() {
	local -a shipped
	_cordon_shipped
	local -aU names=($shipped /etc/cordon/*.yaml(N:t:r))
	_alternative 'policies:policy:compadd -a names' 'files:file:_files -g "*.(yaml|yml|json)(-.)"'
}

# Offers the first column of those tables of `cordon status` whose heading matches the last argument.
_cordon_ids() {
	local expl
	local -a ids=(${(f)"$(cordon status 2>/dev/null |
		awk -v heading="^($@[-1]) " '!NF { on = 0 } on { print $1 } $0 ~ heading { on = 1 }')"})
	_wanted sandboxes expl sandbox compadd -a ids
}

_cordon() {
	local curcontext=$curcontext
	local -a specs

	if ((CURRENT == 2)); then
		_arguments '(- :)'{-h,--help}'[show help]' '(- :)--version[show the version]' \
			'1:command:_cordon_commands'
		return
	fi
	shift words
	((CURRENT--))
	curcontext=${curcontext%:*:*}:cordon-$words[1]:
	_cordon_specs $words[1]
	(($#specs)) && _arguments -S $specs
}

_cordon "$@"
