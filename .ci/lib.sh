# What the scripts of this directory share. They source it.
# shellcheck shell=bash disable=SC2034

owner=github.com/resilientmcp
module=$owner/resilientmcp

# The released modules that require the library.
dependents=(cmd/resilientmcp otelresilientmcp)

# The tests run with the oldest Go that go.mod allows, and with the newest that is out.
oldest_go=go1.25.5
newest_go=go1.27.5

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# tool PACKAGE VERSION installs a Go program under .cache, once, and prints its path.
tool() {
	local name=${1##*/}
	local bin=$root/.cache/$name-$2
	if [[ ! -x $bin/$name ]]; then
		echo "== installing $name $2" >&2
		GOWORK=off GOBIN=$bin go install "$1@$2" || fail "could not install $name"
	fi
	echo "$bin/$name"
}

# step TITLE COMMAND... runs a command, and says how long it took.
step() {
	local start=$SECONDS status=0
	echo "== $1"
	"${@:2}" || status=$?
	echo "== $1: $((SECONDS - start)) s"
	return "$status"
}

# leave_workspace has the go command work as it does for a user. $tmp/repo.git stands
# in for the published repository, with the committed HEAD as its main. No git config
# changes, and the shared module cache is only read.
leave_workspace() {
	tmp=$(mktemp -d)
	trap 'rm -rf "$tmp"' EXIT

	# This works in a shallow clone and on a detached HEAD, where git clone does not.
	git -c init.defaultBranch=main init --quiet --bare "$tmp/repo.git"
	git -C "$tmp/repo.git" fetch --quiet --update-shallow "$root" HEAD:refs/heads/main

	proxies="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
	# With -trimpath, the build cache serves a module wherever it is unpacked.
	GOFLAGS="$(go env GOFLAGS) -modcacherw -trimpath"
	export GOFLAGS CGO_ENABLED=0 GOWORK=off GOPROXY=$proxies GOMODCACHE=$tmp/cache
}

# use_git_url has the go command fetch the module's path from $tmp/repo.git.
use_git_url() {
	export GOPRIVATE=$owner GONOPROXY=$owner GONOSUMDB=$owner
	export GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0="url.file://$tmp/repo.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
}

# on_main REVISION reports whether that commit is in the history of HEAD, and of the
# branch main if this clone has one.
on_main() {
	local branch
	for branch in HEAD $(git -C "$root" for-each-ref --format='%(refname)' refs/heads/main); do
		git -C "$root" merge-base --is-ancestor "$1" "$branch" 2>/dev/null || return 1
	done
}
