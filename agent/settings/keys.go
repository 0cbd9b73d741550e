package settings

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/yamlfile"
	"highwater/trend"
)

const tagPrefix, noLimit = "volume.tags.", "none"

// largestMount is within reach of an instance's slots. A size that stood for "no limit" would make every step huge.
const largestMount = 256 * api.TiB

// keys maps each dotted key to what stores its value. A key that ends in a dot takes any name after it.
type keys map[string]func(name, text string) error

func nodeKeys(s *Settings) keys {
	return keys{
		"observe_only":   into(&s.ObserveOnly, yamlfile.ParseBool),
		"debug":          into(&s.Debug, yamlfile.ParseBool),
		"metrics_listen": into(&s.MetricsListen, parseAddress),
		"server.url": into(&s.Server.URL,
			func(text string) (string, error) { return text, api.Address{URL: text, AllowHTTP: true}.Check() }),
		"server.allow_http":      into(&s.Server.AllowHTTP, yamlfile.ParseBool),
		"server.token_file":      into(&s.Server.TokenFile, parseFile),
		"server.ca_file":         into(&s.Server.CAFile, parseFile),
		"server.name":            into(&s.Server.Name, parseName),
		"server.accept_policy":   into(&s.Server.Policy.Accept, yamlfile.ParseBool),
		"server.policy_max_size": into(&s.Server.Policy.MaxSize, sizeFrom(api.GiB)),
		"server.policy_shrink":   into(&s.Server.Policy.Shrink, yamlfile.ParseBool),
		"server.cluster":         into(&s.Server.Cluster, parseName),
	}
}

func mountKeys(m *Mount) keys {
	return keys{
		"max_size":        into(&m.MaxSize, sizeFrom(api.GiB)),
		"max_used":        into(&m.Policy.MaxUsed, parsePercent),
		"min_free":        into(&m.Policy.MinFree, sizeFrom(0)),
		"max_inodes_used": into(&m.Policy.MaxInodesUsed, parsePercent),
		"strategy": into(&m.Strategy, func(text string) (trend.Strategy, error) {
			m.StrategySet = true
			return trend.ParseStrategy(text)
		}),
		"modify_adopted":       into(&m.ModifyAdopted, yamlfile.ParseBool),
		"fixed_trigger":        into(&m.Policy.Fixed, yamlfile.ParseBool),
		"trend_trigger":        into(&m.Policy.Trend, yamlfile.ParseBool),
		"max_volumes":          into(&m.MaxVolumes, parseMaxVolumes),
		"max_hold":             into(&m.MaxHold, parseHold),
		"shrink":               into(&m.Shrink, yamlfile.ParseBool),
		"shrinkable":           into(&m.Making.Shrinkable, yamlfile.ParseBool),
		"stripes":              into(&m.Making.Stripes, parseStripes),
		"instance_store":       into(&m.Making.InstanceStore, parseStore),
		"create":               into(&m.Create, yamlfile.ParseBool),
		"size":                 into(&m.Making.Size, sizeFrom(api.GiB)),
		"filesystem":           into(&m.Making.Filesystem, parseFilesystem),
		"keep":                 into(&m.Making.Keep, yamlfile.ParseBool),
		"owner":                into(&m.Making.Owner, parseOwner),
		"mode":                 into(&m.Making.Mode, parseMode),
		"volume.instance_tags": into(&m.InstanceTags, yamlfile.ParseBool),
		"volume.type":          into(&m.Volume.Type, parseType),
		"volume.iops":          into(&m.Volume.IOPS, countOf("iops", "3000")),
		"volume.throughput":    into(&m.Volume.Throughput, countOf("mib/s", "125")),
		"volume.kms_key":       into(&m.Volume.KMSKey, func(text string) (string, error) { return text, nil }),
		"volume.encrypted": into(&m.Volume.Encrypted, func(text string) (*bool, error) {
			on, err := yamlfile.ParseBool(text)
			return &on, err
		}),
		tagPrefix: func(name, text string) error {
			if m.Volume.Tags == nil {
				m.Volume.Tags = map[string]string{}
			}
			m.Volume.Tags[name] = text
			return ebs.CheckTag(name, text)
		},
	}
}

func into[T any](field *T, parse func(string) (T, error)) func(string, string) error {
	return func(_, text string) (err error) {
		*field, err = parse(strings.TrimSpace(text))
		return err
	}
}

func (k keys) set(key, text string) error {
	if name, ok := strings.CutPrefix(key, tagPrefix); ok && k[tagPrefix] != nil {
		return k[tagPrefix](name, text)
	}
	if set, ok := k[key]; ok {
		return set("", text)
	}
	if key = yamlfile.Normalize(key); k["volume."+key] != nil {
		key = "volume." + key
	}
	hint, _ := yamlfile.Suggest(key, slices.Sorted(maps.Keys(k)))
	return fmt.Errorf("unknown key: %s", hint)
}

// under lists the names that may follow a prefix.
func (k keys) under(prefix string) []string {
	names := map[string]bool{}
	for key := range k {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			name, _, _ := strings.Cut(rest, ".")
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func parsePercent(text string) (float64, error) {
	number, marked := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(strings.Replace(strings.TrimSpace(number), ",", ".", 1), 64)
	if !marked && n < 1 {
		n *= 100 // 0.9 is no sensible percentage, so it is a share
	}
	if err != nil || !(n >= 10 && n <= 99) {
		return 0, fmt.Errorf("%q is not a percentage from 10%% to 99%%: write it like 90%%", text)
	}
	return n / 100, nil
}

func sizeFrom(least api.Size) func(string) (int64, error) {
	return func(text string) (int64, error) {
		size, err := api.ParseSize(text)
		if err == nil && size < least {
			err = fmt.Errorf("%q is too small: use at least %s", text, least)
		} else if err == nil && size > largestMount {
			err = fmt.Errorf("%q is too large: use at most %s", text, api.Size(largestMount))
		}
		return int64(size), err
	}
}

func countOf(unit, example string) func(string) (int, error) {
	return func(text string) (int, error) {
		number := strings.TrimSpace(strings.TrimSuffix(strings.ToLower(text), unit))
		n, err := strconv.Atoi(regexp.MustCompile(`[,_ ](\d{3})\b`).ReplaceAllString(number, "$1")) // separators of thousands only
		if err != nil || n <= 0 {
			return 0, fmt.Errorf("%q is not a whole number above zero: write it like %s", text, example)
		}
		return n, nil
	}
}

func parseMaxVolumes(text string) (int, error) {
	if strings.EqualFold(text, noLimit) {
		return 0, nil
	}
	return countOf("volumes", "16, or "+noLimit)(text)
}

func parseHold(text string) (time.Duration, error) {
	if on, err := yamlfile.ParseBool(text); err == nil && !on {
		return 0, nil
	}
	limit, err := yamlfile.ParseDuration(text)
	if err != nil || limit > time.Hour || limit > 0 && limit < time.Second {
		return 0, fmt.Errorf("%q is not a time from 1s to 1h, with its unit: write it like 2m, or 0 for no hold", text)
	}
	return limit, nil
}

func parseType(text string) (string, error) {
	name := strings.ToLower(text)
	return name, ebs.CheckType(name)
}

func parseFilesystem(text string) (string, error) {
	name := strings.ToLower(text)
	if !slices.Contains([]string{"xfs", "ext4", "btrfs"}, name) {
		return "", fmt.Errorf("the filesystem %q is not supported: use xfs, ext4 or btrfs", text)
	}
	return name, nil
}

func parseStripes(text string) (int, error) {
	if strings.EqualFold(text, "auto") {
		return AutoStripes, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > 16 {
		return 0, fmt.Errorf("%q is not a number of stripes: use 1 to 16, or auto", text)
	}
	return n, nil
}

func parseStore(text string) (string, error) {
	switch use := strings.ToLower(text); use {
	case api.StoreScratch, api.StoreCache:
		return use, nil
	case "none":
		return "", nil
	}
	return "", fmt.Errorf("%q is not a use of instance store: write scratch, cache or none", text)
}

func parseOwner(text string) (string, error) {
	if !regexp.MustCompile(`^\w[\w.@$-]*(:\w[\w.@$-]*)?$`).MatchString(text) {
		return "", fmt.Errorf("%q is not a user, or a user and a group: write it like yarn:hadoop", text)
	}
	return text, nil
}

func parseMode(text string) (string, error) {
	digits := strings.TrimPrefix(text, "0o")
	mode, err := strconv.ParseUint(digits, 8, 12)
	if err != nil || len(digits) < 3 {
		return "", fmt.Errorf("%q is not an octal mode: write it like 0755 or 1777", text)
	}
	return fmt.Sprintf("%05o", mode), nil // with five digits, chmod also clears a directory's setgid bit
}

func parseAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if _, bad := strconv.ParseUint(port, 10, 16); text != "" && (err != nil || bad != nil) {
		return "", fmt.Errorf("%q is not an address with a port: write it like 127.0.0.1:9470", text)
	}
	return text, nil
}

// parseFile does not repeat the text, which may be a token that was pasted by mistake.
func parseFile(text string) (string, error) {
	if text != "" && !filepath.IsAbs(text) {
		return "", errors.New("this is not an absolute path: write it like /etc/highwater/token")
	}
	return text, nil
}

func parseName(text string) (string, error) {
	if utf8.RuneCountInString(text) > api.MaxNameLength || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("a name is one line of at most %d characters: shorten it", api.MaxNameLength)
	}
	return text, nil
}
