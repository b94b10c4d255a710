package main

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// What the registries show of every package.
const (
	name     = "resilientmcp"
	summary  = "Keeps an MCP client working through gateways, CDNs and restarts, and never resends a tool call that may have run"
	homepage = "https://github.com/resilientmcp/resilientmcp"
)

//go:embed description.md
var description string

// A release is the commit that is being packaged.
type release struct {
	Version string // as npm writes it
	Commit  string // ends in "-dirty" if a tracked file has changed
	Time    time.Time
}

func describeRelease(checkout string) (release, error) {
	commit, err := output(checkout, nil, "git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*")
	if err != nil {
		return release{}, err
	}
	printed, err := output(checkout, nil, "git", "log", "-1", "--no-show-signature", "--format=%ct")
	if err != nil {
		return release{}, err
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
	if err != nil {
		return release{}, err
	}
	// The suffix ranks a release above its prereleases.
	tags, err := output(checkout, nil, "git", "-c", "versionsort.suffix=-", "tag", "--points-at=HEAD", "--sort=-version:refname")
	if err != nil {
		return release{}, err
	}
	r := release{Commit: strings.TrimSpace(commit), Time: time.Unix(seconds, 0).UTC()}
	r.Version, err = chooseVersion(strings.Fields(tags), r.Time)
	return r, err
}

var (
	// versionTags match the command's own tag and the library's, in the order of preference.
	versionTags = []*regexp.Regexp{
		regexp.MustCompile(`^cmd/resilientmcp/v(\d.*)`),
		regexp.MustCompile(`^v(\d.*)`),
	}

	// portableVersion matches the versions that Go, npm and pip all take, and sort alike.
	portableVersion = regexp.MustCompile(`^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-(alpha|beta|rc)\.(0|[1-9]\d*))?$`)
)

// chooseVersion returns the version of a commit, given its tags from the highest down.
// It does not look at earlier tags, so a shallow clone gives the same.
func chooseVersion(tags []string, committed time.Time) (string, error) {
	for _, pattern := range versionTags {
		for _, tag := range tags {
			match := pattern.FindStringSubmatch(tag)
			if match == nil {
				continue
			}
			if !portableVersion.MatchString(match[1]) {
				return "", fmt.Errorf("npm and pip do not both take the tag %s: use vX.Y.Z, or add -alpha.N, -beta.N or -rc.N to that", tag)
			}
			return match[1], nil
		}
	}
	return "0.0.0-dev." + committed.Format("20060102150405"), nil
}

// pythonVersion returns the version in the normal form of PEP 440.
func (r release) pythonVersion() string {
	return strings.NewReplacer("-dev.", ".dev", "-alpha.", "a", "-beta.", "b", "-rc.", "rc").Replace(r.Version)
}
