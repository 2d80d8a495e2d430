// SPDX-License-Identifier: GPL-2.0-only
/* After a change to these tables, run `make generated`. */

#include "cli/command_table.h"

#include "cli/commands.h"
#include "policy/model/policy.h"

enum {
	FOR_RUN = 1 << 0,
	FOR_LEARN = 1 << 1,
	FOR_EXPLAIN = 1 << 2,
	FOR_GRANT = 1 << 3,
	FOR_STATUS = 1 << 4,
	FOR_LOG = 1 << 5,
	FOR_DAEMON = 1 << 6,
	FOR_RELOAD = 1 << 7,
	FOR_UNLOAD = 1 << 8,
	FOR_DOCTOR = 1 << 9,
	FOR_REVOKE = 1 << 10,
	FOR_TRUST = 1 << 11,
	FOR_WHY = 1 << 12,
	FOR_START = 1 << 16,
	FOR_EXEC = 1 << 17,
	FOR_MCP = 1 << 18,
	FOR_DIFF = 1 << 19,
	FOR_APPLY = 1 << 20,
	FOR_SNAPSHOT = 1 << 21,

	FOR_SANDBOXES = FOR_RUN | FOR_START | FOR_MCP,
	FOR_RUNS = FOR_SANDBOXES | FOR_LEARN,
	FOR_GRANTS = FOR_GRANT | FOR_REVOKE,
	FOR_POLICIES = FOR_RUNS | FOR_EXPLAIN,
};

/* clang-format off */
#define VALUE(kind_, name_) {.kind = VALUE_##kind_, .name = (name_)}
#define CHOICE(name_, choices_) {.kind = VALUE_CHOICE, .name = (name_), .choices = (choices_)}

/* An option for a policy key needs only a row with one of these. With no value, it sets "true". */
#define ADDS_TO(list) .id = OPTION_POLICY_LIST, .policy_key = (list)
#define SETS(setting) .id = OPTION_POLICY_SETTING, .policy_key = (setting)

const struct option_spec option_table[] = {
	{.name = "policy", .letter = 'p', .id = OPTION_POLICY, .commands = FOR_POLICIES,
	 .value = VALUE(POLICY, "NAME|FILE"), .help = "merge this policy; with none, `default` is used"},
	{.name = "policy", .letter = 'p', .id = OPTION_POLICY, .commands = FOR_GRANTS,
	 .value = VALUE(POLICY, "NAME|FILE"), .help = "all that this policy allows, if it restricts nothing"},
	{.name = "read", ADDS_TO(PATH_READ), .commands = FOR_POLICIES | FOR_GRANTS,
	 .value = VALUE(PATH, "PATH"), .help = "allow reading PATH, if the policy limits reading"},
	{.name = "write", ADDS_TO(PATH_WRITE), .commands = FOR_POLICIES | FOR_GRANTS,
	 .value = VALUE(PATH, "PATH"), .help = "allow writing PATH"},
	{.name = "deny", ADDS_TO(PATH_DENY), .commands = FOR_POLICIES,
	 .value = VALUE(PATH, "PATH"), .help = "refuse reading and writing PATH"},
	{.name = "except", ADDS_TO(PATH_EXCEPT), .commands = FOR_POLICIES | FOR_GRANTS,
	 .value = VALUE(PATH, "PATH"), .help = "exempt PATH from the deny and readonly rules"},
	{.name = "allow", ADDS_TO(LIST_ALLOW), .commands = FOR_POLICIES | FOR_GRANTS,
	 .value = VALUE(HOST, "HOST[:PORT]"), .help = "allow connections to HOST, by default on ports 80 and 443"},
	{.name = "socket", ADDS_TO(PATH_SOCKET), .commands = FOR_POLICIES | FOR_GRANTS,
	 .value = VALUE(PATH, "PATH"), .help = "allow the use of this unix socket of the host"},
	{.name = "listen", SETS(SETTING_LISTEN), .commands = FOR_POLICIES | FOR_GRANTS,
	 .value = CHOICE("WHO", "none loopback any"),
	 .help = "who may reach servers inside: `none`, `loopback` or `any`"},
	{.name = "mode", SETS(SETTING_MODE), .commands = FOR_POLICIES,
	 .value = CHOICE("MODE", "enforce audit"),
	 .help = "`enforce`, or `audit` to log what would be refused and protect only cordon itself"},
	{.name = "backend", SETS(SETTING_BACKEND), .commands = FOR_RUNS | FOR_DOCTOR,
	 .value = CHOICE("NAME", "auto bpf rootless"),
	 .help = "what enforces the policy: `bpf`, `rootless`, or `auto` for the first of them that can"},
	{.name = "isolation", SETS(SETTING_ISOLATION), .commands = FOR_RUNS | FOR_DOCTOR,
	 .value = CHOICE("KERNEL", "host gvisor microvm"),
	 .help = "what answers system calls: the `host`, `gvisor`, or the guest kernel of a `microvm`"},
	{.name = "kernel", SETS(SETTING_KERNEL), .commands = FOR_RUNS | FOR_DOCTOR,
	 .value = VALUE(PATH, "FILE"), .help = "boot a microVM from this image, in place of the host's"},
	{.name = "root", SETS(SETTING_ROOT), .commands = FOR_RUNS,
	 .help = "in a microVM, be root on a throw-away system"},
	{.name = "time", SETS(SETTING_TIME), .commands = FOR_RUNS | FOR_GRANTS,
	 .value = CHOICE("DURATION", "none"), .help = "limit the run's time, as in 30m, or `none`"},
	{.name = "memory", SETS(SETTING_MEMORY), .commands = FOR_RUNS | FOR_GRANTS,
	 .value = CHOICE("SIZE", "none"), .help = "limit memory, as in 4G or 75% of the host's, or `none`"},
	{.name = "cpu", SETS(SETTING_CPU), .commands = FOR_RUNS | FOR_GRANTS,
	 .value = CHOICE("PERCENT", "none"), .help = "limit CPU use, as in 200% for two CPUs, or `none`"},
	{.name = "pids", SETS(SETTING_PIDS), .commands = FOR_RUNS | FOR_GRANTS,
	 .value = CHOICE("NUMBER", "none"), .help = "limit processes and threads, or `none`"},
	{.name = "io", SETS(SETTING_IO), .commands = FOR_RUNS | FOR_GRANTS,
	 .value = CHOICE("RATE", "none"), .help = "limit reading and writing on each disk, as in 50M/s, or `none`"},
	{.name = "iops", SETS(SETTING_IOPS), .commands = FOR_RUNS | FOR_GRANTS,
	 .value = CHOICE("NUMBER", "none"), .help = "limit reads and writes a second on each disk, or `none`"},
	{.name = "ephemeral", SETS(SETTING_EPHEMERAL), .commands = FOR_RUNS,
	 .help = "send writes to overlays, which are discarded when the run ends"},
	{.name = "ask", .id = OPTION_ASK, .commands = FOR_SANDBOXES,
	 .help = "let a connection to an unlisted name wait for an answer in `cordon watch`"},
	{.name = "ignore-project", .id = OPTION_IGNORE_PROJECT, .commands = FOR_POLICIES,
	 .help = "leave out the project's saved grants and its .cordon.yaml"},
	{.name = "hide-metadata", SETS(SETTING_HIDE_METADATA), .commands = FOR_RUNS,
	 .help = "have stat fail beneath a denied directory on the rootless back end too, which is slow"},
	{.name = "export", .id = OPTION_EXPORT, .commands = FOR_RUNS, .value = VALUE(PATH, "FILE"),
	 .help = "save an ephemeral run's changes to the project in FILE, as a patch"},
	{.name = "audit", .id = OPTION_AUDIT, .commands = FOR_RUNS | FOR_DAEMON,
	 .value = VALUE(PATH, "FILE"), .help = "append events to FILE as JSON lines"},
	{.name = "user", .id = OPTION_USER, .commands = FOR_POLICIES, .value = VALUE(USER, "USER"),
	 .help = "run as USER, for root only; under sudo the default is whoever invoked it"},
	{.name = "quiet", .letter = 'q', .id = OPTION_QUIET, .commands = FOR_RUNS,
	 .help = "print no summary, and no warning about readable secrets"},
	{.name = "name", .id = OPTION_NAME, .commands = FOR_SANDBOXES, .value = VALUE(TEXT, "NAME"),
	 .help = "give the sandbox a name, which serves wherever its id does"},
	{.name = "cwd", .id = OPTION_CWD, .commands = FOR_SANDBOXES | FOR_EXEC,
	 .value = VALUE(DIRECTORY, "DIR"), .help = "work in DIR"},
	{.name = "env", .id = OPTION_ENV, .commands = FOR_SANDBOXES | FOR_EXEC,
	 .value = VALUE(TEXT, "NAME[=VALUE]"), .help = "set a variable, or pass the caller's on"},
	{.name = "result", .id = OPTION_RESULT, .commands = FOR_RUN | FOR_EXEC, .value = VALUE(PATH, "FILE"),
	 .help = "write the status, the refusals and the usage to FILE, as one JSON object"},
	{.name = "while-pid", .id = OPTION_WHILE_PID, .commands = FOR_START, .value = VALUE(TEXT, "PID"),
	 .help = "end the sandbox when this process ends"},
	{.name = "keep", .id = OPTION_KEEP, .commands = FOR_SANDBOXES,
	 .help = "keep an ephemeral sandbox's changes after its end, for `diff` and `apply`"},
	{.name = "json", .id = OPTION_JSON, .commands = FOR_START | FOR_DIFF | FOR_APPLY | FOR_SNAPSHOT,
	 .help = "print one JSON object"},
	{.name = "force", .id = OPTION_FORCE, .commands = FOR_APPLY,
	 .help = "overwrite what the host has changed too, and skip what cannot be read"},
	{.name = "time", .id = OPTION_TIME, .commands = FOR_EXEC,
	 .value = CHOICE("DURATION", "none"), .help = "limit the command's time, as in 90s"},
	{.name = "quiet", .letter = 'q', .id = OPTION_QUIET, .commands = FOR_EXEC,
	 .help = "do not say what was refused"},
	{.name = "output", .letter = 'o', .id = OPTION_OUTPUT, .commands = FOR_LEARN,
	 .value = VALUE(PATH, "FILE"), .help = "write the policy to FILE; - is the standard output"},

	{.name = "save", .id = OPTION_SAVE, .commands = FOR_GRANT,
	 .help = "keep the grant for the project's later runs"},
	{.name = "remove", .id = OPTION_REMOVE, .commands = FOR_TRUST, .help = "take the trust back"},
	{.name = "hook", .id = OPTION_HOOK, .commands = FOR_WHY, .exclusive = true,
	 .help = "act as a hook of Claude Code, which adds each new refusal to a tool's result"},

	{.name = "json", .id = OPTION_JSON, .commands = FOR_STATUS | FOR_WHY | FOR_EXPLAIN, .exclusive = true,
	 .help = "print one JSON object"},
	{.name = "prometheus", .id = OPTION_PROMETHEUS, .commands = FOR_STATUS, .exclusive = true,
	 .help = "print metrics in Prometheus's text format"},

	{.name = "follow", .letter = 'f', .id = OPTION_FOLLOW, .commands = FOR_LOG,
	 .help = "show the last ten events, and then each new one"},
	{.name = "json", .id = OPTION_JSON, .commands = FOR_LOG, .help = "print JSON lines"},
	{.name = "sandbox", .id = OPTION_SANDBOX, .commands = FOR_LOG,
	 .value = VALUE(SANDBOX_OR_ATTACHED, "ID"), .help = "show only this sandbox or attached policy"},
	{.name = "policy", .id = OPTION_POLICY, .commands = FOR_LOG, .value = VALUE(TEXT, "NAME"),
	 .help = "show only the events of the policy with this name"},
	{.name = "user", .id = OPTION_USER, .commands = FOR_LOG, .value = VALUE(USER, "USER"),
	 .help = "show only the events of this user or uid"},
	{.name = "unit", .id = OPTION_UNIT, .commands = FOR_LOG, .value = VALUE(TEXT, "UNIT"),
	 .help = "show only the events in this service, scope or slice"},
	{.name = "verdict", .id = OPTION_VERDICT, .commands = FOR_LOG,
	 .value = CHOICE("VERDICT", "deny would-deny allow"),
	 .help = "show only `deny`, `would-deny` or `allow`"},
	{.name = "since", .id = OPTION_SINCE, .commands = FOR_LOG, .value = VALUE(TEXT, "TIME"),
	 .help = "start at TIME: 10m for ten minutes ago, a local 2026-12-25 or \"2026-12-25 10:00\", "
	         "or an event's own time"},
	{.name = "until", .id = OPTION_UNTIL, .commands = FOR_LOG, .value = VALUE(TEXT, "TIME"),
	 .help = "end at TIME, in the same forms"},
	{.name = "summary", .id = OPTION_SUMMARY, .commands = FOR_LOG,
	 .help = "rank the refusals by rule, by user and by target"},
	{.name = "propose", .id = OPTION_PROPOSE, .commands = FOR_LOG,
	 .help = "print a policy that allows what was refused for lack of an entry"},

	{.name = "policies", .id = OPTION_POLICIES, .commands = FOR_DAEMON,
	 .value = VALUE(DIRECTORY, "DIR"), .help = "attach the policies in DIR, in place of " DEFAULT_POLICIES},
	{.name = "check", .id = OPTION_CHECK, .commands = FOR_RELOAD,
	 .help = "change nothing; print what would change, and whom each policy would bind"},
	{.name = "force", .id = OPTION_FORCE, .commands = FOR_RELOAD,
	 .help = "go on even if running processes would lose a deny policy, or you would come under one"},
	{.name = "force", .id = OPTION_FORCE, .commands = FOR_UNLOAD,
	 .help = "go on even if running processes would lose a deny policy"},
	{.name = "help", .letter = 'h', .id = OPTION_HELP, .help = "show the command's help"},
	{},
};

const struct command_spec command_table[] = {
	{.name = "run", .run = command_run, .option_bit = FOR_RUN,
	 .synopsis = "[OPTIONS] -- COMMAND...",
	 .arguments = {VALUE(COMMAND, "COMMAND")}, .min_arguments = 1, .last_argument_repeats = true,
	 .usage_error = "nothing to run; try `cordon run -- COMMAND`",
	 .summary = "run a command in a new sandbox",
	 .description = "Runs a command in a new sandbox, and then says what was refused. "
		"When the command ends, every process in the sandbox is killed. "
		"`--policy` and the options that add a rule can be repeated.\n"
		"Exits with the command's status, with 124 at the time limit, or with 125 if cordon "
		"failed and started nothing.",
	 .example = "cordon run --allow github.com -- make test"},

	{.name = "start", .run = command_start, .option_bit = FOR_START, .fails_as_run = true,
	 .synopsis = "[OPTIONS]",
	 .usage_error = "start takes no command; run one with `cordon exec ID -- COMMAND`",
	 .summary = "make a sandbox that lasts, and print its id",
	 .description = "Makes a sandbox with no command in it, prints its id, and returns. `cordon exec` "
		"runs commands there. It lasts until `cordon stop` or its time limit. Exits with 125 if "
		"it could not be made.",
	 .example = "cordon start --name build --ephemeral"},

	{.name = "exec", .run = command_exec, .option_bit = FOR_EXEC, .fails_as_run = true,
	 .synopsis = "ID [OPTIONS] -- COMMAND...",
	 .arguments = {VALUE(SANDBOX, "ID"), VALUE(COMMAND, "COMMAND")}, .min_arguments = 2,
	 .last_argument_repeats = true,
	 .usage_error = "name a sandbox and a command; try `cordon exec ID -- COMMAND`",
	 .summary = "run a command in an existing sandbox",
	 .description = "Runs a command in a sandbox of yours that `cordon start` or `cordon run` has made, "
		"with that sandbox's directory and environment. Its files and background processes stay. "
		"If `exec` is killed, its command ends with all that it has started, and nothing else does. "
		"Exits as `cordon run` does.",
	 .example = "cordon exec build --time 10m -- make test"},

	{.name = "diff", .run = command_changes, .option_bit = FOR_DIFF, .options_anywhere = true,
	 .synopsis = "[OPTIONS] ID [PATH...]",
	 .arguments = {VALUE(SANDBOX, "ID"), VALUE(PATH, "PATH")}, .min_arguments = 1, .last_argument_repeats = true,
	 .usage_error = "name a sandbox; `cordon status` lists yours",
	 .summary = "show an ephemeral sandbox's changes",
	 .description = "Prints what an ephemeral sandbox has changed in its project, as a patch that `git apply` "
		"takes. Names its commits, any conflicts and all that is left out on standard error.",
	 .example = "cordon diff build"},

	{.name = "apply", .run = command_changes, .option_bit = FOR_APPLY, .options_anywhere = true,
	 .synopsis = "[OPTIONS] ID [PATH...]",
	 .arguments = {VALUE(SANDBOX, "ID"), VALUE(PATH, "PATH")}, .min_arguments = 1, .last_argument_repeats = true,
	 .usage_error = "name a sandbox; `cordon status` lists yours",
	 .summary = "carry an ephemeral sandbox's changes to the host",
	 .description = "Carries the files and the commits that `cordon diff` shows to the host. With paths, "
		"carries only the files there. It makes all of the changes or none: if the host has changed "
		"one of the same files or branches, nothing changes and the status is 1.",
	 .example = "cordon apply build && cordon stop build"},

	{.name = "snapshot", .run = command_changes, .option_bit = FOR_SNAPSHOT, .options_anywhere = true,
	 .synopsis = "[OPTIONS] ID",
	 .arguments = {VALUE(SANDBOX, "ID")}, .min_arguments = 1,
	 .usage_error = "name one sandbox; `cordon status` lists yours",
	 .summary = "mark an ephemeral sandbox's files",
	 .description = "Saves what an ephemeral sandbox has changed, and prints a name for `cordon restore`. "
		"The snapshot lasts as long as the sandbox's changes, and shares their space.",
	 .example = "cordon snapshot build"},

	{.name = "restore", .run = command_restore,
	 .synopsis = "ID SNAPSHOT",
	 .arguments = {VALUE(SANDBOX, "ID"), VALUE(TEXT, "SNAPSHOT")}, .min_arguments = 2,
	 .usage_error = "name a sandbox and one of its snapshots",
	 .summary = "take an ephemeral sandbox's files back to a snapshot",
	 .description = "Takes an ephemeral sandbox's files back to a snapshot. Its processes go on, and its "
		"other snapshots stay.",
	 .example = "cordon restore build s1"},

	{.name = "mcp", .run = command_mcp, .option_bit = FOR_MCP, .fails_as_run = true,
	 .synopsis = "[OPTIONS]",
	 .summary = "serve one sandbox to an agent, by the Model Context Protocol",
	 .description = "Makes a sandbox, and serves the Model Context Protocol on the standard streams. Its tools "
		"run a command, and read, write and list files, all inside that sandbox. The sandbox ends "
		"when the server does.",
	 .example = "cordon mcp --allow github.com"},

	{.name = "check", .run = command_check,
	 .synopsis = "POLICY...",
	 .arguments = {VALUE(POLICY, "POLICY")}, .min_arguments = 1, .last_argument_repeats = true,
	 .usage_error = "name a policy; try `cordon check default`",
	 .summary = "validate policies and print their rules",
	 .description = "Validates each policy, and prints it with its includes merged. Warns on standard "
		"error of rules that defeat the sandbox or can never match. Exits with 1 if a policy "
		"is not valid; warnings do not change the status.",
	 .example = "cordon check default ./team.yaml"},

	{.name = "explain", .run = command_explain, .option_bit = FOR_EXPLAIN,
	 .synopsis = "[OPTIONS] read|write|connect TARGET",
	 .arguments = {CHOICE("ACTION", "read write connect"), VALUE(PATH, "TARGET")}, .min_arguments = 2,
	 .usage_error = "name an action and a target, after any options; see `cordon explain --help`",
	 .summary = "say whether a policy allows something, and why",
	 .description = "Prints `allow` or `deny`, and then the rule that decides. Exits with 0 or 1 to "
		"match, or with 2 if it cannot answer.\n"
		"TARGET is a path, which need not exist; end it with / to mean a directory. For "
		"`connect` it is HOST[:PORT], with port 443 by default, or the path of a unix socket. "
		"No name is resolved.",
	 .example = "cordon explain -p default read ~/.ssh/id_ed25519"},

	{.name = "learn", .run = command_learn, .option_bit = FOR_LEARN,
	 .synopsis = "-o FILE [OPTIONS] -- COMMAND...",
	 .arguments = {VALUE(COMMAND, "COMMAND")}, .min_arguments = 1, .last_argument_repeats = true,
	 .usage_error = "nothing to run; try `cordon learn -- COMMAND`",
	 .summary = "run a command, and write the policy that it needed",
	 .description = "Runs a command that you trust, and writes the policy that it needed. The deny "
		"and readonly rules still apply, and the command is still isolated from other "
		"processes. Everything else is allowed: it can write your files and reach the "
		"network. Exits as `cordon run` does.",
	 .example = "cordon learn -o build.yaml -- make test"},

	{.name = "tighten", .run = command_tighten,
	 .synopsis = "POLICY LOG...",
	 .arguments = {VALUE(POLICY, "POLICY"), VALUE(PATH, "LOG")}, .min_arguments = 2,
	 .last_argument_repeats = true,
	 .usage_error = "name a policy and at least one log; see `cordon tighten --help`",
	 .summary = "drop the network allowances that audit logs never used",
	 .description = "Prints POLICY with its comments, but without the hosts and sockets that the "
		"audit logs never used. Says on standard error how often each was used. A LOG of - is "
		"the standard input. Exits with 1 if a file cannot be read.",
	 .example = "cordon tighten policy.yaml audit.jsonl >tighter.yaml"},

	{.name = "import", .run = command_import,
	 .synopsis = "srt|claude FILE",
	 .arguments = {CHOICE("FORMAT", "srt claude"), VALUE(PATH, "FILE")}, .min_arguments = 2,
	 .usage_error = "name a format and a file: `cordon import srt|claude FILE`",
	 .summary = "turn sandbox-runtime's or Claude Code's settings into a policy",
	 .description = "Prints the policy for sandbox-runtime's or Claude Code's settings. Says on "
		"standard error whether each key was carried over, was changed or is unsupported. Run "
		"it in the project's directory. Exits with 1 if the file cannot be imported.",
	 .example = "cordon import srt ~/.srt-settings.json >policy.yaml"},

	{.name = "status", .run = command_status, .option_bit = FOR_STATUS,
	 .synopsis = "[OPTION]",
	 .usage_error = "status takes --json or --prometheus, and no arguments",
	 .summary = "list sandboxes, attached policies and counters",
	 .description = "Lists your sandboxes (for root, all), the attached policies, their counters, and any "
		"problem that needs an operator.",
	 .example = "sudo cordon status --prometheus >/var/lib/prometheus/node-exporter/cordon.prom"},

	{.name = "log", .run = command_log, .option_bit = FOR_LOG, .options_anywhere = true,
	 .synopsis = "[OPTIONS] [FILE...]",
	 .arguments = {VALUE(PATH, "FILE")}, .last_argument_repeats = true,
	 .summary = "show audit events",
	 .description = "Shows your audit events (for root, all) from the journal, or those in audit "
		"files. A FILE of - is the standard input.",
	 .example = "cordon log --verdict deny --since 1h"},

	{.name = "stop", .run = command_stop,
	 .synopsis = "ID",
	 .arguments = {VALUE(SANDBOX, "ID")}, .min_arguments = 1,
	 .usage_error = "stop takes one argument; see `cordon stop --help`",
	 .summary = "end a sandbox",
	 .description = "Kills every process in a sandbox of yours. Its `cordon run` then ends as usual.",
	 .example = "cordon stop 4f2a9c"},

	{.name = "grant", .run = command_grant, .option_bit = FOR_GRANT, .options_anywhere = true,
	 .synopsis = "[ID] OPTION...",
	 .arguments = {VALUE(SANDBOX, "ID")},
	 .usage_error = "name a sandbox or give --save, and say what to allow; see `cordon grant --help`",
	 .summary = "widen a running sandbox, or a project's later runs",
	 .description = "Widens a running sandbox of yours, from outside it, as if `cordon run` had been "
		"given these options. Each can be repeated. Fails if that would change nothing.\n"
		"With `--save` the grant also holds for later runs in the sandbox's project, or without "
		"an ID in the one that you are in. Each limit but `--time` takes effect only then.",
	 .example = "cordon grant 4f2a9c --save --allow example.com --write ../library"},

	{.name = "revoke", .run = command_revoke, .option_bit = FOR_REVOKE, .options_anywhere = true,
	 .synopsis = "[ID] [OPTION...]",
	 .arguments = {VALUE(SANDBOX, "ID")},
	 .usage_error = "name at most one sandbox, and what to take back; see `cordon revoke --help`",
	 .summary = "take a grant back",
	 .description = "Takes back what these options gave, in a running sandbox and from its project's "
		"saved grants. Open files and connections stay open. Without an ID it changes the saved "
		"grants of the project that you are in, and with no option either it lists them.",
	 .example = "cordon revoke 4f2a9c --allow example.com"},

	{.name = "watch", .run = command_watch,
	 .summary = "show refusals as they come, and answer them with one key",
	 .description = "Shows the refusals of all your sandboxes, and the connections that wait for an "
		"answer. `y` allows one for that run, `a` for the project's later runs too, and `n` "
		"refuses it. `q` quits. Use a terminal in which no sandbox runs.",
	 .example = "cordon watch"},

	{.name = "trust", .run = command_trust, .option_bit = FOR_TRUST,
	 .synopsis = "[OPTION]",
	 .summary = "let the project's .cordon.yaml count",
	 .description = "Has your runs in this project merge its .cordon.yaml, for as long as that stays "
		"as it is now, and prints its rules. Read the file first.",
	 .example = "cordon trust"},

	{.name = "why", .run = command_why, .option_bit = FOR_WHY,
	 .synopsis = "[OPTION]",
	 .usage_error = "why takes --json or --hook, and no arguments",
	 .summary = "inside a sandbox: say what it has refused",
	 .description = "Inside a sandbox of `cordon run`, lists its ten latest refusals and what would "
		"allow each. A denied file seems not to exist, so use this to tell a refusal from a "
		"missing file. Outside such a sandbox, lists what the attached policies have refused you.",
	 .example = "cat ~/.ssh/id_ed25519 || cordon why"},

	{.name = "daemon", .run = command_daemon, .option_bit = FOR_DAEMON,
	 .synopsis = "[OPTIONS]",
	 .usage_error = "daemon takes no arguments; a directory goes after --policies",
	 .summary = "serve `run` for all users, and attach policies to cgroups",
	 .description = "Serves `cordon run` for all users, attaches policies to their cgroups, and writes "
		"every event to the journal. Enforcement continues after it exits. `cordon.service` "
		"runs it.",
	 .example = "sudo cordon daemon --audit /var/log/cordon/audit.jsonl"},

	{.name = "reload", .run = command_reload, .option_bit = FOR_RELOAD,
	 .synopsis = "[OPTIONS]",
	 .summary = "apply changes to the attached policies",
	 .description = "Has the daemon read its directory again, and replace all attached policies "
		"atomically. If a file is not valid, nothing changes and the status is 1. It needs root.",
	 .example = "sudo cordon reload"},

	{.name = "doctor", .run = command_doctor, .option_bit = FOR_DOCTOR,
	 .synopsis = "[OPTIONS]",
	 .summary = "say whether this host can enforce policies",
	 .description = "Makes a sandbox and checks that a forbidden operation is refused in it. If that "
		"fails, says how to fix the host and exits with 1. Reports on each back end, unless one is named.",
	 .example = "cordon doctor"},

	{.name = "unload", .run = command_unload, .option_bit = FOR_UNLOAD,
	 .synopsis = "[OPTIONS]",
	 .summary = "remove cordon from the kernel",
	 .description = "Removes cordon's programs and maps from the kernel, where they stay between "
		"runs. The attached policies go too, and a running daemon exits. It needs root, and "
		"refuses while a sandbox exists. An upgrade needs no unload.",
	 .example = "sudo cordon unload"},
	{},
};
/* clang-format on */
