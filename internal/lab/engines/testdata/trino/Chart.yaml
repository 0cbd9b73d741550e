apiVersion: v2
name: trino
description: A stand-in for the workers of trinodb/charts, with the same names, labels and values
version: 0.0.0
