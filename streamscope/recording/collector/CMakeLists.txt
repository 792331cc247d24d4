cmake_minimum_required(VERSION 3.18)
project(streamscope_collector LANGUAGES NONE)
