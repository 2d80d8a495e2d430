# Fetch from Maven Central, or from the mirrors and repositories of your own settings.
# Use it with default: include: [default, maven]
version: 1
include: [caches]
network:
  allow: ["{maven}"] # as ~/.m2/settings.xml says
