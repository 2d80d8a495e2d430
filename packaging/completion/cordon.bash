# bash completion for cordon(1)
# shellcheck shell=bash

# BEGIN GENERATED from userspace/cli/command_table.c by `make generated`. Do not edit.
_cordon_shipped() {
	shipped=(caches cargo claude-code codex credentials default gemini-cli github go gradle maven mcp-server npm pnpm pypi uv yarn)
}

# Sets the caller's lists of commands, of those that run a program, and of the options
# that take a value.
_cordon_words() {
	commands=( run start exec diff apply snapshot restore mcp check explain learn tighten import status log stop grant revoke watch trust why daemon reload doctor unload )
	runs_program=' run learn '
	takes_value=' --policy -p --policy -p --read --write --deny --except --allow --socket --listen --mode --backend --isolation --kernel --time --memory --cpu --pids --io --iops --export --audit --user --name --cwd --env --result --while-pid --time --output -o --sandbox --policy --user --unit --verdict --since --until --policies '
}

# Offers the options of command $1.
_cordon_options() {
	case $1 in
	run) _cordon_offer --policy --read --write --deny --except --allow --socket --listen --mode --backend --isolation --kernel --root --time --memory --cpu --pids --io --iops --ephemeral --ask --ignore-project --hide-metadata --export --audit --user --quiet --name --cwd --env --result --keep --help ;;
	start) _cordon_offer --policy --read --write --deny --except --allow --socket --listen --mode --backend --isolation --kernel --root --time --memory --cpu --pids --io --iops --ephemeral --ask --ignore-project --hide-metadata --export --audit --user --quiet --name --cwd --env --while-pid --keep --json --help ;;
	exec) _cordon_offer --cwd --env --result --time --quiet --help ;;
	diff) _cordon_offer --json --help ;;
	apply) _cordon_offer --json --force --help ;;
	snapshot) _cordon_offer --json --help ;;
	restore) _cordon_offer --help ;;
	mcp) _cordon_offer --policy --read --write --deny --except --allow --socket --listen --mode --backend --isolation --kernel --root --time --memory --cpu --pids --io --iops --ephemeral --ask --ignore-project --hide-metadata --export --audit --user --quiet --name --cwd --env --keep --help ;;
	check) _cordon_offer --help ;;
	explain) _cordon_offer --policy --read --write --deny --except --allow --socket --listen --mode --ignore-project --user --json --help ;;
	learn) _cordon_offer --policy --read --write --deny --except --allow --socket --listen --mode --backend --isolation --kernel --root --time --memory --cpu --pids --io --iops --ephemeral --ignore-project --hide-metadata --export --audit --user --quiet --output --help ;;
	tighten) _cordon_offer --help ;;
	import) _cordon_offer --help ;;
	status) _cordon_offer --json --prometheus --help ;;
	log) _cordon_offer --follow --json --sandbox --policy --user --unit --verdict --since --until --summary --propose --help ;;
	stop) _cordon_offer --help ;;
	grant) _cordon_offer --policy --read --write --except --allow --socket --listen --time --memory --cpu --pids --io --iops --save --help ;;
	revoke) _cordon_offer --policy --read --write --except --allow --socket --listen --time --memory --cpu --pids --io --iops --help ;;
	watch) _cordon_offer --help ;;
	trust) _cordon_offer --remove --help ;;
	why) _cordon_offer --hook --json --help ;;
	daemon) _cordon_offer --audit --policies --help ;;
	reload) _cordon_offer --check --force --help ;;
	doctor) _cordon_offer --backend --isolation --kernel --help ;;
	unload) _cordon_offer --force --help ;;
	esac
}

# Offers the values of option $1.
_cordon_value() {
	case $1 in
	--policy | -p) _cordon_policies ;;
	--read) _cordon_find -f ;;
	--write) _cordon_find -f ;;
	--deny) _cordon_find -f ;;
	--except) _cordon_find -f ;;
	--allow) _cordon_find -A hostname ;;
	--socket) _cordon_find -f ;;
	--listen) _cordon_offer none loopback any ;;
	--mode) _cordon_offer enforce audit ;;
	--backend) _cordon_offer auto bpf rootless ;;
	--isolation) _cordon_offer host gvisor microvm ;;
	--kernel) _cordon_find -f ;;
	--time) _cordon_offer none ;;
	--memory) _cordon_offer none ;;
	--cpu) _cordon_offer none ;;
	--pids) _cordon_offer none ;;
	--io) _cordon_offer none ;;
	--iops) _cordon_offer none ;;
	--export) _cordon_find -f ;;
	--audit) _cordon_find -f ;;
	--user) _cordon_find -u ;;
	--name) : ;;
	--cwd) _cordon_find -d ;;
	--env) : ;;
	--result) _cordon_find -f ;;
	--while-pid) : ;;
	--output | -o) _cordon_find -f ;;
	--sandbox) _cordon_ids 'SANDBOX|ATTACHED' ;;
	--unit) : ;;
	--verdict) _cordon_offer deny would-deny allow ;;
	--since) : ;;
	--until) : ;;
	--policies) _cordon_find -d ;;
	esac
}

# Offers the argument of command $1 that has $2 others before it.
_cordon_argument() {
	case $1:$2 in
	run:0) _cordon_find -c ;;
	run:*) _cordon_find -f ;;
	exec:0) _cordon_ids SANDBOX ;;
	exec:*) _cordon_find -c ;;
	diff:0) _cordon_ids SANDBOX ;;
	diff:*) _cordon_find -f ;;
	apply:0) _cordon_ids SANDBOX ;;
	apply:*) _cordon_find -f ;;
	snapshot:0) _cordon_ids SANDBOX ;;
	restore:0) _cordon_ids SANDBOX ;;
	restore:1) : ;;
	check:*) _cordon_policies ;;
	explain:0) _cordon_offer read write connect ;;
	explain:1) _cordon_find -f ;;
	learn:0) _cordon_find -c ;;
	learn:*) _cordon_find -f ;;
	tighten:0) _cordon_policies ;;
	tighten:*) _cordon_find -f ;;
	import:0) _cordon_offer srt claude ;;
	import:1) _cordon_find -f ;;
	log:*) _cordon_find -f ;;
	stop:0) _cordon_ids SANDBOX ;;
	grant:0) _cordon_ids SANDBOX ;;
	revoke:0) _cordon_ids SANDBOX ;;
	esac
}
# END GENERATED

# Offers those of its arguments that start with the caller's $current.
_cordon_offer() {
	local word
	for word; do
		[[ $word == "$current"* ]] && COMPREPLY+=("$word")
	done
}

# Offers what compgen finds with these options.
_cordon_find() {
	[[ $1 == -[fd] ]] && compopt -o filenames 2>/dev/null
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_cordon_policies() {
	local file shipped
	_cordon_shipped
	_cordon_offer "${shipped[@]}"
	for file in /etc/cordon/*.yaml; do
		[[ -e $file ]] && file=${file##*/} && _cordon_offer "${file%.yaml}"
	done
	_cordon_find -f
}

# Offers the first column of those tables of `cordon status` whose heading matches $1.
_cordon_ids() {
	local ids
	mapfile -t ids < <(cordon status 2>/dev/null |
		awk -v heading="^($1) " '!NF { on = 0 } on { print $1 } $0 ~ heading { on = 1 }')
	_cordon_offer "${ids[@]}"
}

_cordon() {
	local current=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} option='' ended='' count=0 i
	local commands runs_program takes_value

	_cordon_words
	COMPREPLY=()
	if ((COMP_CWORD == 1)); then
		_cordon_offer "${commands[@]}" --help --version
		return 0
	fi
	for ((i = 2; i < COMP_CWORD; i++)); do
		# Readline makes words of their own of the = in --mode=audit and the : in host:22.
		case $option,$ended,${COMP_WORDS[i]} in
		*,=) ;;
		*,:) option=: ;;
		,,--) ended=yes ;;
		,,-?*) [[ $takes_value == *" ${COMP_WORDS[i]}"* ]] && option=${COMP_WORDS[i]} ;;
		,*)
			count=$((count + 1))
			[[ $runs_program == *" $command "* ]] || continue
			ended=yes
			# With bash-completion, the confined command completes its own words.
			if declare -F _command_offset >/dev/null; then
				_command_offset "$i"
				return 0
			fi
			;;
		*) option= ;;
		esac
	done
	if [[ $option ]]; then
		current=${current#=}
		_cordon_value "$option"
	elif [[ ! $ended && $current == -* ]]; then
		_cordon_options "$command"
	else
		_cordon_argument "$command" "$count"
	fi
	return 0
}

complete -F _cordon cordon
