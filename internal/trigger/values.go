package trigger

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxAddresses limits the entries of one address list, and the addresses they resolve to.
const MaxAddresses = 2000

const (
	maxNumber   = 1e9
	minPositive = 1e-3
	maxDuration = 30 * 24 * time.Hour
	maxNames    = 64
)

var (
	decimalPattern = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	hostPattern    = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,252})$`)
)

// ParseText takes any text.
func ParseText[T ~string](text string) (T, error) { return T(text), nil }

// ParseNumber takes a decimal number of zero or more.
func ParseNumber(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || !decimalPattern.MatchString(text):
		return 0, errors.New("not a number: write one such as 5 or 2.5")
	case value < 0:
		return 0, errors.New("is negative: write 0 or more")
	case value > maxNumber:
		return 0, errors.New("is too large: write at most 1000000000")
	}
	return value, nil
}

func parsePositive(text string) (float64, error) {
	value, err := ParseNumber(text)
	if strings.HasPrefix(text, "-") || err == nil && value < minPositive {
		return 0, errors.New("must be above zero: write at least 0.001")
	}
	return value, err
}

func parseSpare(text string) (Spare, error) {
	value, err := ParseNumber(text)
	if err != nil || value != math.Trunc(value) {
		return Spare{}, errors.New("not a whole number: write one such as 2, or 0 for none")
	}
	return Spare{Replicas: int(value), IsGiven: true}, nil
}

// parseForecast also takes false, which is what Helm and kubectl make of an off that has no quotes.
func parseForecast(text string) (Forecast, error) {
	if isOn, err := ParseBool(text); err == nil && !isOn {
		return ForecastOff, nil
	}
	return OneOf(ForecastAuto, ForecastOff)(text)
}

func parseCount(text string) (int, error) {
	value, err := ParseNumber(text)
	if err != nil || value < 1 || value != math.Trunc(value) {
		return 0, errors.New("not a whole number above zero: write one such as 20")
	}
	return int(value), nil
}

// ParsePort takes a TCP port.
func ParsePort(text string) (uint16, error) {
	value, err := parseCount(text)
	if err != nil || value > math.MaxUint16 {
		return 0, errors.New("not a port: write a number from 1 to 65535")
	}
	return uint16(value), nil //nolint:gosec // Checked above.
}

// parseRatio takes 1.2 or 120%.
func parseRatio(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	value, err := parsePositive(strings.TrimSpace(number))
	if percent {
		value /= 100
	}
	return value, err
}

func parseMultiple(text string) (float64, error) {
	value, err := parseRatio(text)
	if err == nil && value >= 10 && !strings.HasSuffix(text, "%") {
		return 0, fmt.Errorf("%g is ambiguous: write %g%% or %.4g", value, value, value/100)
	}
	return value, err
}

func parseFraction(text string) (float64, error) {
	value, err := parseRatio(text)
	switch {
	case err == nil && value <= 1:
		return value, nil
	case err == nil && value <= 100 && !strings.HasSuffix(text, "%"):
		return 0, fmt.Errorf("%g is ambiguous: write %g%% or %.4g", value, value, value/100)
	}
	return 0, errors.New("not a share above 0 and up to 100%: write one such as 85% or 0.85")
}

// ParseDuration takes a duration with its unit, or 0.
func ParseDuration(text string) (time.Duration, error) {
	if number, err := ParseNumber(text); err == nil {
		if number == 0 {
			return 0, nil
		}
		return 0, fmt.Errorf("%[1]g has no unit: "+
			"write %[1]gs for seconds, %[1]gm for minutes or %[1]gms for milliseconds", number)
	}
	value, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	switch {
	case err != nil:
		return 0, errors.New("not a duration: write one such as 500ms, 30s, 5m or 1h")
	case value < 0:
		return 0, errors.New("is negative: write a duration such as 30s")
	case value > maxDuration:
		return 0, errors.New("is too long: write at most 720h")
	}
	return value, nil
}

func parseDurationOrOff(text string) (time.Duration, error) {
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	return ParseDuration(text)
}

// ParsePositiveDuration takes a duration of a millisecond or more.
func ParsePositiveDuration(text string) (time.Duration, error) {
	value, err := ParseDuration(text)
	if err == nil && value < time.Millisecond {
		return 0, errors.New("must be above zero: write a duration such as 30s")
	}
	return value, err
}

// ParseBool also takes yes, on and 1, and their opposites.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "enable", "1":
		return true, nil
	case "false", "no", "off", "disable", "0":
		return false, nil
	}
	return false, errors.New("write true or false")
}

// RefuseOptions reports the first of these options that a URL has. Other clients take them to say where to read.
func RefuseOptions(options url.Values, fix string, names ...string) error {
	if i := slices.IndexFunc(names, options.Has); i >= 0 {
		return fmt.Errorf("has the option %s, which is not read: remove it, and %s", names[i], fix)
	}
	return nil
}

// OneOf returns a parser of the choices, in any letter case.
func OneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		for _, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("not a known choice: write %s", Alternatives(choices, ""))
	}
}

// Alternatives writes "a, b or c", with quote around each.
func Alternatives[T ~string](choices []T, quote string) string {
	var text strings.Builder
	for i, choice := range choices {
		switch {
		case i > 0 && i == len(choices)-1:
			text.WriteString(" or ")
		case i > 0:
			text.WriteString(", ")
		}
		text.WriteString(quote + string(choice) + quote)
	}
	return text.String()
}

// SplitList drops blanks and repeats, since a queue or pod named twice would count twice.
func SplitList(text string, limit int) ([]string, error) {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item == "" || slices.Contains(items, item) {
			continue
		}
		items = append(items, item)
		if len(items) > limit {
			return nil, fmt.Errorf("has too many entries: list at most %d", limit)
		}
	}
	if len(items) == 0 {
		return nil, errors.New("is an empty list: write entries separated by commas")
	}
	return items, nil
}

// ParseNames takes a list separated by commas or lines.
func ParseNames(text string) ([]string, error) { return SplitList(text, maxNames) }

// Address is a host name or IP address with a port.
type Address struct {
	Host string
	// Port is zero where the trigger leaves it to the source's default.
	Port uint16
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// ParseAddress takes host or host:port.
func ParseAddress(text string) (Address, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ""
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostPattern.MatchString(host) || strings.Contains(text, "/") {
		return Address{}, errors.New("not an address: write host:port, with no scheme, path or password")
	}
	address := Address{Host: strings.ToLower(host)}
	if port == "" {
		return address, nil
	}
	address.Port, err = ParsePort(port)
	return address, err
}

// ParseAddresses takes a list of addresses.
func ParseAddresses(text string) ([]Address, error) {
	items, err := SplitList(text, MaxAddresses)
	if err != nil {
		return nil, err
	}
	addresses := make([]Address, len(items))
	for i, item := range items {
		addresses[i], err = ParseAddress(item)
		if err != nil {
			return nil, fmt.Errorf("entry %d is %w", i+1, err)
		}
	}
	return addresses, nil
}
