"""Users' values and arguments: conversion, dtypes, axes, trees, static arguments and errors."""
