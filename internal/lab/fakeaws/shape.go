package fakeaws

import "cmp"

const (
	gp3BaseIOPS       = 3000
	gp3BaseThroughput = 125
	gp3MaxThroughput  = 2000
)

// shape is what ModifyVolume can change.
type shape struct {
	volumeType                string
	sizeGiB, iops, throughput int
}

// typeLimits has no IOPS figures for the types whose IOPS cannot be set.
type typeLimits struct{ minGiB, maxGiB, minIOPS, maxIOPS, iopsPerGiB int }

func limitsOf(volumeType string) (typeLimits, bool) {
	switch volumeType {
	case "gp3":
		return typeLimits{1, 65536, gp3BaseIOPS, 80000, 500}, true
	case "io1":
		return typeLimits{4, 16384, 100, 64000, 50}, true
	case "io2":
		return typeLimits{4, 65536, 100, 256000, 1000}, true
	case "gp2":
		return typeLimits{minGiB: 1, maxGiB: 16384}, true
	case "st1", "sc1":
		return typeLimits{minGiB: 125, maxGiB: 16384}, true
	case "standard":
		return typeLimits{minGiB: 1, maxGiB: 1024}, true
	}
	return typeLimits{}, false
}

// resolve checks a requested shape against its type's limits and fills in the defaults.
func (s shape) resolve() (shape, error) {
	lim, ok := limitsOf(s.volumeType)
	switch {
	case !ok:
		return s, refuse("UnknownVolumeType", "Unsupported volume type '%s'.", s.volumeType)
	case s.sizeGiB < lim.minGiB || s.sizeGiB > lim.maxGiB:
		return s, invalid("Volume of %d GiB is outside the range for %s: %d to %d GiB.", s.sizeGiB, s.volumeType, lim.minGiB, lim.maxGiB)
	case s.iops != 0 && lim.maxIOPS == 0:
		return s, conflict("The parameter iops is not supported for %s volumes.", s.volumeType)
	case s.throughput != 0 && s.volumeType != "gp3":
		return s, conflict("The parameter throughput is not supported for %s volumes.", s.volumeType)
	}

	switch s.volumeType {
	case "gp2":
		s.iops = min(max(100, 3*s.sizeGiB), 16000)
	case "io1", "io2":
		return s, s.checkIOPS(lim)
	case "gp3":
		s.iops, s.throughput = cmp.Or(s.iops, gp3BaseIOPS), cmp.Or(s.throughput, gp3BaseThroughput)
		if err := s.checkIOPS(lim); err != nil {
			return s, err
		}
		if most := min(gp3MaxThroughput, s.iops/4); s.throughput < gp3BaseThroughput || s.throughput > most {
			return s, invalid("Throughput of %d MiB/s is outside the range at %d iops: %d to %d.", s.throughput, s.iops, gp3BaseThroughput, most)
		}
	}
	return s, nil
}

func (s shape) checkIOPS(lim typeLimits) error {
	tooMany := invalid
	if s.volumeType == "io2" {
		tooMany = conflict
	}
	switch {
	case s.iops == 0:
		return conflict("The parameter iops must be specified for %s volumes.", s.volumeType)
	case s.iops < lim.minIOPS:
		return invalid("Volume iops of %d is too low; minimum is %d.", s.iops, lim.minIOPS)
	case s.iops > lim.maxIOPS:
		return tooMany("Volume iops of %d is too high; maximum is %d.", s.iops, lim.maxIOPS)
	case s.iops > max(lim.minIOPS, s.sizeGiB*lim.iopsPerGiB):
		return tooMany("Iops to volume size ratio of %d is too high; maximum is %d.", s.iops/s.sizeGiB, lim.iopsPerGiB)
	}
	return nil
}

// encryptionKey returns the key that a new volume gets, or "" if it is not encrypted.
func (c *Cloud) encryptionKey(encrypted bool, key string) (string, error) {
	switch {
	case key != "" && !encrypted:
		return "", refuse("InvalidParameterDependency", "The parameter KmsKeyId requires the parameter Encrypted to be set.")
	case encrypted || c.opts.EncryptByDefault:
		return cmp.Or(key, c.opts.CustomerKey, DefaultKMSKey), nil
	}
	return "", nil
}
