apiVersion: v2
name: offramp
description: Plays a scenario of the offramp testbed live, with each shard in a pod
version: 0.3.0
appVersion: 0.3.0
